"""The race checker's switch, and the wording of what it finds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from . import _native
from ._errors import Caller, RaceError, launched_at


@contextmanager
def check() -> Iterator[None]:
    """Runs the launches in a `with` block on the processor, wherever their arrays are, and watches every access.

    A race, or a read of shared or private memory that nothing wrote, raises `RaceError`.
    """
    _native.count_checks(1)
    try:
        yield
    finally:
        _native.count_checks(-1)


class Access(NamedTuple):
    work_item: str
    group: int | None
    """None over a `Range`."""
    location: str
    writes: bool
    is_atomic: bool
    is_update: bool

    def describe(self) -> str:
        verb = "updates" if self.is_update else "writes" if self.writes else "reads"
        return f"Work-item {self.work_item} {verb} it{' atomically' * self.is_atomic}:\n{self.location}"


def _advice(element: str, first: Access, second: Access) -> str:
    if first.is_update and second.is_update:
        return f"One update can undo the other. Use an atomic, such as `lp.atomic.add({element.partition('[')[0]}, index, value)`."
    if first.writes and second.writes and first.location == second.location:
        return "Either may come last. Give each work-item an element of its own, or use an atomic."
    if first.group is None:
        return "The work-items of a `Range` have no order. Write to another array, or use a second launch."
    if first.group != second.group:
        return "They are in different groups, which no barrier orders. Write to another array, or use a second launch."
    return "Nothing orders the two. Put a barrier between them."


def race_error(
    element: str, memory: str, access: Access, rival: Access | None, launch: str, caller: Caller
) -> RaceError:
    if rival is None:
        lines = [f"`{element}` in {memory} memory is read, and nothing has written it", access.describe()]
        advice = f"{memory.capitalize()} memory starts with no value. Set it first."
    else:
        lines = [f"two work-items race on `{element}` in {memory} memory", rival.describe(), access.describe()]
        advice = _advice(element, rival, access)
    where = launched_at(launch, caller)
    error = RaceError("\n".join([*lines, where, advice]))
    vars(error)["_launch"] = where
    return error
