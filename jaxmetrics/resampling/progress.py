"""Telling the user what share of a long call is done."""

import sys
from collections.abc import Callable

from typing_extensions import TypeAliasType

Progress = TypeAliasType("Progress", bool | Callable[[float], None])
Reporter = Callable[[float], None]  # It takes the share that is done, from 0 to 1.


def reporter(progress: Progress, title: str) -> Reporter:
    """The function that the argument `progress=` asks for."""

    def show(share: float) -> None:
        end = "\n" if share == 1 else ""
        print(f"\r{title}: {share:4.0%}", end=end, file=sys.stderr, flush=True)

    if callable(progress):
        return progress
    return show if progress else report_nothing


def report_nothing(share: float) -> None:
    pass


def report_step(on_progress: Reporter, done: int, total: int, length: int = 1) -> Reporter:
    """The reporter for a step of this `length`, which begins when `done` of the `total` is done."""
    return lambda share: on_progress((done + share * length) / total)
