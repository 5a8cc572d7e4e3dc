"""The race checker's switch."""

from collections.abc import Iterator
from contextlib import contextmanager

from .. import _native


@contextmanager
def check() -> Iterator[None]:
    """Runs the launches in a `with` block on the CPU, wherever their arrays are, and watches every access.

    A race, or a read of shared or private memory that nothing wrote, raises `RaceError`.
    """
    _native.count_checks(1)
    try:
        yield
    finally:
        _native.count_checks(-1)
