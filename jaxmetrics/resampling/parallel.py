"""How resamples are split into chunks, and how a CPU's cores share the work on them."""

import math
from _thread import start_new_thread
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha1
from queue import SimpleQueue
from threading import Thread
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jax import Array

from jaxmetrics.core.devices import with_callers_contexts
from jaxmetrics.kernels.draw import PER_WORD, Draws
from jaxmetrics.kernels.threads import cores
from jaxmetrics.statistics.base import Function, PyTree

COUNT_BYTES = 2**28 - 2**24  # The counts that are held at once, by all threads together.
# A lane is one resample's place in a vector of many, which are summed side by side.
MOST_LANES = 1024
FEWEST_LANES = 16
ROWS_AT_ONCE = 2**23  # Of all threads together. Each takes about 100 bytes a row for a sort.
THREADS_FROM = 2**23  # Rows × resamples × models.
COLUMNS_AT_ONCE = 32  # The width of each product in `shared_totals`.
T = TypeVar("T")


class Chunks(NamedTuple):
    """How the resamples are split into chunks, so that their counts fit in memory."""

    numbers: np.ndarray  # The resamples' numbers, a row a chunk. The original sample comes first.
    with_lanes: bool  # Whether a chunk has enough resamples to sum them side by side.
    workers: int
    at_once: int  # How many chunks are held together.

    @classmethod
    def of(cls, resamples: int, rows: int, units: int, models: int, threads: bool) -> "Chunks":
        """Make each chunk as large as `COUNT_BYTES` allows."""
        workers = cores() if threads and rows * resamples * models > THREADS_FROM else 1
        workers = max(min(workers, ROWS_AT_ONCE // rows), 1)
        resamples_that_fit = COUNT_BYTES // (2 * units)  # A count is held in two layouts.
        # With enough models the workers take a model each, and otherwise a chunk each.
        at_once = 1
        if models < 2 * workers:
            at_once = max(min(workers, resamples_that_fit // FEWEST_LANES), 1)
        lanes = resamples_that_fit // at_once
        greatest_size = min(max(lanes // 8 * 8, PER_WORD), MOST_LANES)

        # The chunks are of one size, in whole words, and come in whole waves if they can.
        samples = resamples + 1
        num_chunks = math.ceil(samples / (greatest_size * at_once)) * at_once
        size = math.ceil(samples / (num_chunks * PER_WORD)) * PER_WORD
        # The original sample has the number before 0, which wraps round.
        numbers = np.arange(math.ceil(samples / size) * size, dtype=np.uint32) - np.uint32(1)
        return cls(
            numbers=numbers.reshape(-1, size),
            with_lanes=lanes >= FEWEST_LANES,
            workers=workers,
            at_once=at_once,
        )


def in_threads(
    fn: Callable[..., T], tasks: Sequence[tuple[PyTree, ...]], workers: int
) -> Iterator[T]:
    """Yield `fn(*task)` for each task, in order, while so many threads work on them.

    XLA runs one program's loops in turn, on one core, but programs from two threads at once.
    """
    if workers == 1 or len(tasks) == 1:
        yield from (fn(*task) for task in tasks)
        return
    # An interrupt can leave a `Future` in disorder, but not these queues, which are written in C.
    outcomes = [SimpleQueue[T | BaseException]() for _ in tasks]
    pending = deque(zip(tasks, outcomes, strict=True))

    @with_callers_contexts
    def work() -> None:
        with suppress(IndexError):
            while True:
                task, outcome = pending.popleft()
                outcome.put(_result_or_error(fn, task))

    try:
        threads = [Thread(target=work, daemon=False) for _ in range(min(workers, len(tasks)))]
        start_new_thread(_start_all, (threads, work))
        for outcome in outcomes:
            result = outcome.get()
            if isinstance(result, BaseException):
                raise result
            yield result
    finally:
        pending.clear()  # A task that has begun runs on unseen, and Python waits for it to exit.


def _start_all(threads: Sequence[Thread], work: Callable[[], None]) -> None:
    """This runs off the main thread, where a signal could raise while `start` holds a lock."""
    try:
        for thread in threads:
            thread.start()
    except RuntimeError:  # There is no room for another, so this one must do.
        work()


def _result_or_error(fn: Callable[..., T], task: tuple[PyTree, ...]) -> T | BaseException:
    try:
        return jax.block_until_ready(fn(*task))
    except BaseException as error:
        return error


def shared_totals(
    run: Function, draws: Draws, tables: Iterable[list[Array]]
) -> list[np.ndarray | None]:
    """`draws.totals` of each model's columns, from a few wide products, or None if it has none.

    One product reads the counts once, however many columns it has. The models' `tables` are taken
    one by one, so that few columns are held at a time.

    A column that depends on the truth alone is the same for all models, so columns are known by
    their hashes, and each is multiplied once. That saves a quarter of the time of a leaderboard of
    16 models by AUC and log loss on 100,000 rows, and 10% to 15% by accuracy and F1 or by R².
    """
    totals: list[np.ndarray] = []  # One for each distinct column that has been multiplied.
    waiting: list[np.ndarray] = []
    position_by_hash: dict[bytes, int] = {}

    def position_of(column: np.ndarray) -> int:
        digest = sha1(column.tobytes()).digest()
        if digest not in position_by_hash:
            position_by_hash[digest] = len(position_by_hash)
            waiting.append(column)
            if len(waiting) == COLUMNS_AT_ONCE:
                totals.extend(_totals_of_columns(run, draws, waiting))
                waiting.clear()
        return position_by_hash[digest]

    by_model = [[position_of(np.asarray(column)) for column in table] for table in tables]
    if waiting:
        totals.extend(_totals_of_columns(run, draws, waiting))
    return [
        np.stack([totals[i] for i in positions], axis=1) if positions else None
        for positions in by_model
    ]


def _totals_of_columns(run: Function, draws: Draws, columns: list[np.ndarray]) -> list[np.ndarray]:
    """The first column is repeated to fill the table, so that one width is compiled for."""
    table = np.stack(columns + columns[:1] * (COLUMNS_AT_ONCE - len(columns)), axis=1)
    totals = run(_totals, (bool(np.isfinite(table).all()),), draws, table)
    return list(np.asarray(totals).T[: len(columns)])


def _totals(finite: bool, draws: Draws, table: Array) -> Array:
    return draws.finite_totals(table) if finite else draws.totals(table)
