"""An evaluation that tests run in processes of its own, to spread it over two or to kill it."""

import json
import os
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils

import jaxmetrics as jm

NAMES = "max_error", "median_absolute_error", "r2_score", "roc_auc_score", "sum_squared_error"


def data():
    """R² is well above 0 here. Near it, six digits of 1 − x would be more than float32 has."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 240)
    return y, np.float32(rng.integers(1, 12, 240) + 6 * y) / 16


def metrics():
    return {name: getattr(jm, name) for name in NAMES}


def expected():
    import sklearn.metrics as sk

    y, s = data()
    known = {name: getattr(sk, name)(y, np.float64(s)) for name in NAMES[:-1]}
    return known | {"sum_squared_error": ((y - s) ** 2).sum()}


def join(address, process):
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=int(process),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )


def batches():
    """Four of them, each spread over the devices of all processes."""
    by_rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ("data",)), jax.P("data"))
    own = (x.reshape(4, jax.process_count(), -1)[:, jax.process_index()] for x in data())
    for batch in zip(*own, strict=True):
        yield [jax.make_array_from_process_local_data(by_rows, x) for x in batch]


def distributed(*cluster):
    join(*cluster)
    state = jm.stream(metrics(), capacity=240)
    for batch in batches():
        state = state.update(*batch)
    print(json.dumps(state.compute(host=True)))


def resumable(folder, die_after, *cluster):
    """Saves the fresh state and each later one, with the calls that the manual shows."""
    import orbax.checkpoint as ocp

    join(*cluster) if cluster else jax.config.update("jax_num_cpu_devices", 4)
    state = empty = jm.stream(metrics(), capacity=240)
    step, done = jax.jit(jm.Stream.update), max(map(int, os.listdir(folder)), default=0)
    with ocp.StandardCheckpointer() as checkpointer:

        def save(number):
            checkpointer.save(f"{folder}/{number}", state.to_state_dict())
            checkpointer.wait_until_finished()

        if done:
            stored = checkpointer.restore(f"{folder}/{done}", empty.to_state_dict())
            state = empty.from_state_dict(stored)
        else:
            multihost_utils.sync_global_devices("all have looked into the folder")
            save(0)
        for number, batch in list(enumerate(batches(), 1))[done:]:
            state = jax.block_until_ready(step(state, *batch))
            if str(number) == die_after:
                multihost_utils.sync_global_devices("all have come this far")
                os.kill(os.getpid(), signal.SIGKILL)
            save(number)
    print(json.dumps({"resumed": done, "result": state.compute(host=True)}))


def run(job, *args, processes):
    """Each process's exit code, and the last line that it printed."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, "-m", "tests.worker", job, *map(str, args)]
    clusters = [[address, str(i)] for i in range(processes)] if processes > 1 else [[]]
    start = partial(
        subprocess.Popen, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[1]
    )
    workers = [start(command + cluster) for cluster in clusters]
    try:
        lines = [x.communicate(timeout=300)[0].strip().rpartition("\n")[2] for x in workers]
        return [(x.returncode, line) for x, line in zip(workers, lines, strict=True)]
    finally:
        for x in workers:
            x.kill()


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    globals()[sys.argv[1]](*sys.argv[2:])
