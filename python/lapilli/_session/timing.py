"""Makes IPython's `%time` and `%timeit` measure finished work."""

import functools
import timeit
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from IPython.core.magics import execution
from IPython.utils import timing

from .. import _native
from .._tools.warm_up import until_tuned


def adapt_timing_magics(shell: Any) -> None:
    for name, context in ("time", _waiting_time), ("timeit", _waiting_timeit):
        shell.register_magic_function(_adapted(shell.find_line_magic(name), context), "line_cell", name)


@contextmanager
def _replaced(holder: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(holder, name)
    setattr(holder, name, value)
    try:
        yield
    finally:
        setattr(holder, name, original)


def _waiting_clock(holder: Any, name: str) -> AbstractContextManager[None]:
    """Makes a clock wait for the device. Launches still queue between two readings."""
    clock = getattr(holder, name)

    def after_launches() -> Any:
        _native.synchronize()
        return clock()

    _native.synchronize()
    return _replaced(holder, name, after_launches)


class _TuningTimer(execution.Timer):
    """Lets tuning end before it measures, unless the user has said with `-n` how often the statement is to run."""

    _activity: int | None = None

    def timeit(self, number: int = 1) -> Any:
        __tracebackhide__ = True
        self._activity = _native.tuning_activity()
        return super().timeit(number)

    def repeat(self, repeat: int = 1, number: int = 1) -> list[float]:
        __tracebackhide__ = True
        # Without `-n`, IPython has timed the statement by now, to choose the number.
        if self._activity is not None:
            until_tuned(lambda: self.timeit(number), self._activity)
        return super().repeat(repeat, number)


def _waiting_time() -> AbstractContextManager[None]:
    return _waiting_clock(timing, "clock2")


@contextmanager
def _waiting_timeit() -> Iterator[None]:
    with _waiting_clock(timeit, "default_timer"), _replaced(execution, "Timer", _TuningTimer):
        yield


def _adapted(magic: Any, context: Callable[[], AbstractContextManager[None]]) -> Any:
    """One of IPython's own magics, run in a context."""

    @functools.wraps(magic)
    def adapted(*args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        with context():
            return magic(*args, **keywords)

    return adapted
