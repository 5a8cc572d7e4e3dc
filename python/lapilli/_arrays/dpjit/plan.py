"""The schedules that suit a loop for particular inputs, and the test of whether they suit its next run too."""

import ast
import enum
import types
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._jit.views import address_of
from ..._language.builtins import builtin_name
from ..._language.functions import DeviceFunction, Kernel
from ..._language.scalars import is_number
from ..array import ndarray
from .accesses import Interpreter, Kind, UnanalysableError, is_followed_integer, read_captured
from .affine import Affine
from .dependences import Dependences, Schedule, atomic_updates
from .regions import located

# These are compared by identity. A plan does not keep any other object alive, and so is not reused with one.
_LASTING = (types.ModuleType, types.FunctionType, types.CodeType, type, enum.Enum, DeviceFunction, Kernel)


@dataclass
class Plan:
    schedules: list[Schedule]
    """The parallel ones, best first. If none can be used, the loop runs serially."""
    obstacle: str
    """Why it would."""
    unsafe: Schedule | None
    """The schedule under which the race checker can show that obstacle."""
    trips: int
    """An estimate of how many iterations of inner loops the body makes."""
    ranges: list[range]
    captured: list[tuple[Any, str]]
    key: list[Any] | None
    ignored: frozenset[str] = frozenset()
    """The integer inputs whose values it does not depend on."""

    @property
    def is_unconstrained(self) -> bool:
        return self.schedules[:1] == [Schedule(len(self.ranges))]

    def suits(self, ranges: list[range], inputs: dict[str, Any]) -> bool:
        """Iterations that are independent remain so when some are left out."""
        if ranges != self.ranges and not (self.is_unconstrained and all(map(_is_part_of, ranges, self.ranges))):
            return False
        return self.key is not None and self.key == _key(_without(self.ignored, inputs), self.captured)


def _is_part_of(part: range, whole: range) -> bool:
    return part.step == whole.step and part[0] in whole and part[-1] in whole


def _without(integers: frozenset[str], inputs: dict[str, Any]) -> dict[str, Any]:
    """Hides the values of some integers from the analysis, which follows no float."""
    return inputs | {name: 0.0 for name in integers if is_followed_integer(inputs.get(name))}


class Planner:
    """Analyses a loop again only if something that the analysis used has changed."""

    def __init__(self, function: types.FunctionType, nest: list[ast.For]) -> None:
        self._function, self._nest = function, nest
        self._last: Plan | None = None
        self._has_generalised = False

    def plan(self, ranges: list[range], inputs: dict[str, Any]) -> Plan:
        last = self._last
        if last and last.suits(ranges, inputs):
            return last
        plan = _planned(self._function, self._nest, ranges, inputs)
        if last and plan.is_unconstrained and last.ranges == ranges and not self._has_generalised:
            # An integer such as the number of a time step changes at every run, and seldom matters.
            self._has_generalised = True
            for name in filter(lambda name: is_followed_integer(inputs[name]), inputs):
                ignored = plan.ignored | {name}
                general = _planned(self._function, self._nest, ranges, _without(ignored, inputs))
                plan = replace(general, ignored=ignored) if general.is_unconstrained else plan
        self._last = plan if plan.key is not None else None
        return plan


def _planned(function: types.FunctionType, nest: list[ast.For], ranges: list[range], inputs: dict[str, Any]) -> Plan:
    counters, body = [Affine.below(len(each)) for each in ranges], Interpreter(function, inputs)
    indices = [Affine.of(each.start) + counter * each.step for each, counter in zip(ranges, counters, strict=True)]
    try:
        body.run(nest[-1].body, {ast.unparse(loop.target): index for loop, index in zip(nest, indices, strict=True)})
    except UnanalysableError as error:
        obstacle = f"line {error.args[0].lineno} uses a function or an object that is chosen while it runs"
        return Plan([], obstacle, Schedule(len(nest)), body.trips, ranges, [], None)
    dependences, obstacle, unsafe = Dependences(body, counters), "", None
    schedules = dependences.schedules()
    if conflicts := dependences.conflicts(len(nest)):
        worst = min(conflicts, key=lambda conflict: (conflict.commutes, conflict.is_between_updates))
        verb = "reads" if worst.other.kind is Kind.READ else "writes"
        obstacle = (
            f"an element that one iteration writes on line {worst.writer.place.lineno} "
            f"may be one that another {verb} on line {worst.other.place.lineno}"
        )
        if worst.is_between_updates:
            obstacle += ", and no atomic gives the same result"
        else:
            unsafe = Schedule(len(nest), atomic_updates(conflicts))
    # An index check holds its array.
    key = None if any(schedule.checks for schedule in schedules) else _key(inputs, body.captured)
    return Plan(schedules, obstacle, unsafe, body.trips, ranges, body.captured, key)


def _key(inputs: dict[str, Any], captured: list[tuple[Any, str]]) -> list[Any] | None:
    """All that the analysis used of these values. None if that cannot be kept."""
    if any(getattr(value, "__closure__", None) for value in inputs.values()):
        return None
    key: list[Any] = [*inputs]
    buffers: dict[int, int] = {}
    values = [*inputs.values(), *(read_captured(*each) for each in captured)]
    for value in values:
        if isinstance(value, ndarray | np.ndarray):
            buffer, array = located(value)
            is_host = isinstance(array, np.ndarray)
            start, writable = (
                (address_of(array), array.flags.writeable) if is_host else (array._offset, array._writable)
            )
            number = buffers.setdefault(buffer, len(buffers))
            key.append((number, start, array.shape, array.strides, array.dtype, writable))
        elif is_number(value):
            key.append((type(value), value if is_followed_integer(value) else None))
        elif isinstance(value, tuple | list | dict):
            key.append((type(value), tuple(value) if isinstance(value, dict) else len(value)))
            values += value.values() if isinstance(value, dict) else value
        elif value is None or isinstance(value, str | np.dtype | range):
            key.append((type(value), value))
        elif isinstance(value, _LASTING) or builtin_name(value):
            key.append((id(value), type(value), value))
        else:
            return None
    return key
