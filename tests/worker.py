"""An evaluation that tests run in processes of its own, to spread it over two or to kill it."""

import json
import os
import signal
import sys

import jax
import numpy as np

import jaxmetrics as jm

NAMES = "max_error", "median_absolute_error", "r2_score", "roc_auc_score", "sum_squared_error"


def data():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 240)
    return y, np.float32(rng.integers(1, 12, 240) + 3 * y) / 16


def metrics():
    return {name: getattr(jm, name) for name in NAMES}


def expected():
    import sklearn.metrics as sk

    y, s = data()
    known = {name: getattr(sk, name)(y, np.float64(s)) for name in NAMES[:-1]}
    return known | {"sum_squared_error": ((y - s) ** 2).sum()}


def distributed(address, process):
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=int(process),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
    by_rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ("data",)), jax.P("data"))
    state = jm.stream(metrics(), capacity=240)
    for batch in zip(*(x.reshape(2, 3, -1)[int(process)] for x in data()), strict=True):
        state = state.update(*(jax.make_array_from_process_local_data(by_rows, x) for x in batch))
    print(json.dumps(state.compute(host=True)))


def resumable(folder, die_after="never"):
    import orbax.checkpoint as ocp

    state = jm.stream(metrics(), capacity=240)
    with ocp.CheckpointManager(folder) as manager:
        done = manager.latest_step() or 0
        if done:
            target = ocp.args.StandardRestore(state.to_state_dict())
            state = state.from_state_dict(manager.restore(done, args=target))
        for step in range(done + 1, 5):
            state = state.update(*(x.reshape(4, -1)[step - 1] for x in data()))
            if str(step) == die_after:
                os.kill(os.getpid(), signal.SIGKILL)
            manager.save(step, args=ocp.args.StandardSave(state.to_state_dict()))
            manager.wait_until_finished()
    print(json.dumps({"resumed": done, "result": state.compute(host=True)}))


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    globals()[sys.argv[1]](*sys.argv[2:])
