"""Work on other Python threads, which NumPy and XLA let run at once.

A program that calls NumPy never runs on the main thread: see `away_from_signals`. Ending the
program at its sort would avoid the callback, but many sorts lie inside a loop over columns, models
or resamples. The hand-over to the worker takes 0.1 to 0.25 ms.
"""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Generic, TypeVar

T = TypeVar("T")
WORKER = "jaxmetrics worker"


def cores() -> int:
    """How many threads to use: one for each core that this process may run on, up to 16."""
    return min(len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1, 16)


def on_all_cores(work: Callable[[T], object], tasks: Sequence[T]) -> None:
    """Call `work` on each task, and return when no thread is at work on any."""
    away_from_signals(partial(_share_out, work, tasks))


def _share_out(work: Callable[[T], object], tasks: Sequence[T]) -> None:
    """This thread works too, and alone while Python exits. A pool would refuse all work then."""
    remaining = iter(tasks)
    errors: list[BaseException] = []
    helpers = []

    def take_tasks() -> None:
        try:
            for task in remaining:
                work(task)
        except BaseException as error:
            errors.append(error)

    with suppress(RuntimeError):
        for _ in range(min(cores(), len(tasks)) - 1):
            helper = threading.Thread(target=take_tasks)
            helper.start()
            helpers.append(helper)
    take_tasks()
    for helper in helpers:
        helper.join()
    if errors:
        raise errors[0]


def away_from_signals(fn: Callable[[], T]) -> T:
    """`fn()`, on a thread where no signal handler can raise in the middle of it.

    Python runs handlers on the main thread, between any two bytecodes. Inside a callback from XLA
    their exception would come out as text, and free buffers that other threads still write to.
    """
    if threading.current_thread() is threading.main_thread():
        return on_the_worker(fn)
    return fn()


def on_the_worker(fn: Callable[[], T]) -> T:
    """`fn()`, on a thread that has none of the caller's JAX contexts.

    A signal handler may end the wait. If `fn` has begun by then, it runs on to its end unseen.
    """
    if threading.current_thread().name == WORKER or not _has_worker():
        return fn()
    job = _Job(fn)
    try:
        _jobs.put(job)
        job.is_running.acquire()
    finally:
        job.is_wanted = False
    if job.error is not None:
        raise job.error
    return job.result


class _Job(Generic[T]):
    """A bare lock signals its end. An interrupt can leave a `Future` or an `Event` in disorder."""

    result: T

    def __init__(self, fn: Callable[[], T]) -> None:
        self.fn = fn
        self.is_wanted = True
        self.error: BaseException | None = None
        self.is_running = threading.Lock()
        self.is_running.acquire()

    def run(self) -> None:
        try:
            if self.is_wanted:
                self.result = self.fn()
        except BaseException as error:
            self.error = error
        self.is_running.release()


_jobs: SimpleQueue[_Job] = SimpleQueue()
_is_working = threading.Lock()  # Held by the worker for as long as it lives.


def _work() -> None:
    if _is_working.acquire(blocking=False):
        while True:
            _jobs.get().run()


def _has_worker() -> bool:
    """Start the worker if need be. Python 3.12 starts no thread once it has begun to exit."""
    if _is_working.locked():
        return True
    if not threading.main_thread().is_alive():
        return False
    threading.Thread(target=_work, name=WORKER, daemon=True).start()
    return True


@atexit.register
def _finish_jobs() -> None:
    """A program that calls Python after it has exited aborts the process."""
    if _is_working.locked():
        on_the_worker(lambda: None)


def _forget_the_worker() -> None:
    global _jobs, _is_working
    _jobs = SimpleQueue()
    _is_working = threading.Lock()


if hasattr(os, "register_at_fork"):  # Windows cannot fork.
    os.register_at_fork(after_in_child=_forget_the_worker)
