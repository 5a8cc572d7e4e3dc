"""The race checker's switch."""

from collections.abc import Iterator
from contextlib import contextmanager

from .. import _native


@contextmanager
def check(nan: bool = False) -> Iterator[None]:
    """Runs the launches in a `with` block on the CPU, wherever their arrays are, and watches every access.

    A race, or a read of memory that nothing wrote, raises `RaceError`. With `nan`, the first operation that makes a NaN
    or an infinity raises `FloatingPointError`.
    """
    _native.count_checks(1, bool(nan))
    try:
        yield
    finally:
        _native.count_checks(-1, bool(nan))
