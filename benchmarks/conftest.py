"""Timing side by side: the contenders take turns, and each is credited with its best round."""

import math
import time

import jax
import numpy as np
import pytest

ROUND_SECONDS, ROUNDS, PEER_SECONDS = 0.05, 9, 4

jax.config.update("jax_enable_compilation_cache", False)  # First calls must really compile.


def settled(result):
    """Wait for a GPU, whichever library uses it."""
    for x in result.values() if isinstance(result, dict) else [result]:
        if getattr(x, "is_cuda", False):
            x.cpu()
    return jax.block_until_ready(result)


class Contender:
    def __init__(self, fn):
        self.fn, self.calls, self.times = fn, 1, []
        self.round()
        self.first = self.times[0]

    def round(self):
        time.sleep(ROUND_SECONDS)  # The last contender's threads may still be spinning.
        start = time.perf_counter()
        for _ in range(self.calls):
            self.result = settled(self.fn())
        self.times.append((time.perf_counter() - start) / self.calls)
        self.calls = math.ceil(ROUND_SECONDS / min(self.times))


def numbers(result):
    leaves = (x.cpu() if hasattr(x, "cpu") else x for x in jax.tree.leaves(result))
    return np.concatenate([np.ravel(np.asarray(x, float)) for x in leaves])


def extra_memory(call):
    """What XLA sets aside for a partial of JAX arrays, besides its inputs."""
    args = getattr(call, "args", ())
    if not args or not all(isinstance(x, jax.Array) for x in jax.tree.leaves(args)):
        return None
    compiled = jax.jit(lambda *x: call.func(*x, **call.keywords)).lower(*args).compile()
    memory = compiled.memory_analysis()
    return memory.temp_size_in_bytes + memory.output_size_in_bytes


def duel(ours, peers, rounds=ROUNDS, run=None):
    """The contenders after their rounds. A slow peer stops early."""
    us, them = Contender(ours), {name: Contender(fn) for name, fn in peers.items()}

    def peers_turn():
        for peer in them.values():
            if sum(peer.times) < PEER_SECONDS or (
                len(peer.times) < 2 and peer.first < 3 * PEER_SECONDS
            ):
                peer.round()

    if run is not None:
        run(us.round, setup=peers_turn, rounds=rounds)
    else:
        for _ in range(rounds):
            peers_turn()
            us.round()
    return us, them


@pytest.fixture
def race(benchmark):
    """Check that the answers agree, and record the times.

    `targets` has the least ratio of a peer's time to ours. Peers in `unlike` do other work, so
    their answers are not compared. Peers do `1 / share` of the result, and their time is
    multiplied up.
    """

    def run(title, ours, peers, targets, *, unlike=(), share=1, rtol=1e-5, rounds=ROUNDS):
        jax.clear_caches()
        us, them = duel(ours, peers, rounds, benchmark.pedantic)
        for name in them.keys() - set(unlike):
            want = numbers(them[name].result)
            got = numbers(us.result)
            np.testing.assert_allclose(
                got[: len(got) // share], want, rtol=rtol, atol=1e-7, err_msg=name
            )
        benchmark.extra_info.update(
            title=title,
            seconds=min(us.times),
            first=us.first,
            memory=extra_memory(ours),
            peers={name: share * min(peer.times) for name, peer in them.items()},
            targets=targets,
        )

    return run


@pytest.fixture
def fact(benchmark):
    """Record what `measure()` finds: lines of (what, the figure, the target, whether it is met)."""

    def run(measure):
        lines = benchmark.pedantic(lambda: list(measure()), rounds=1)
        benchmark.extra_info["facts"] = [[*line[:3], bool(line[3])] for line in lines]

    return run
