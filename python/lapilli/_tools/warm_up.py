"""Runs launches until tuning has ended, so that a measurement is of the code that they will keep."""

import time
from collections.abc import Callable

from .. import _native

_LONGEST_SECONDS = 10


def until_tuned(run: Callable[[], object], since: int | None = None) -> None:
    """Calls `run` until it leaves the tuner idle, or not at all if the tuner has been so `since` that activity."""
    deadline = time.monotonic() + _LONGEST_SECONDS
    while since != (since := _native.tuning_activity()) and time.monotonic() < deadline:
        run()
