"""What a trace may ask about a call. A plan is right for every call that gives the same answers.

A question is a function of the call's list of values, to which it may append one. It runs none of the user's code and
changes nothing else, so a call that is then left to the statements as written has not been disturbed.
"""

import inspect
import math
import types
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from .... import _native
from ...._language.dtypes import is_bfloat16
from ... import loops, methods
from ...array import Scalar, ndarray
from ...ufuncs import Ufunc
from .graph import Home, Slot
from .operations import FUNCTIONS

Values = list[Any]

NUMBERS = frozenset([bool, int, float, complex, *(np.dtype(code).type for code in "?bhilqBHILQefdFD")])
HOST_FUNCTIONS: list[Any] = [
    *NUMBERS,
    *(abs, min, max, len, slice),
    *(math.sqrt, math.exp, math.log, math.log2, math.sin, math.cos, math.tanh, math.floor, math.ceil),
]
"""Functions that may be called on numbers within a block."""

_FIELDS = (types.MemberDescriptorType, type(vars(Home)["device"]))
_PLAIN_LOOKUPS = [kind.__getattribute__ for kind in (object, tuple, slice, types.SimpleNamespace)]
_known = {id(function): function for function in (*HOST_FUNCTIONS, *FUNCTIONS, *loops.UFUNCS)}
_known |= {id(methods.FUNCTIONS[function]): function for function in FUNCTIONS if function in methods.FUNCTIONS}


class Question(NamedTuple):
    ask: Callable[..., Hashable]
    args: tuple[Any, ...]


def known_function(value: Any) -> Any:
    """The function of NumPy's or Python's that a value stands for, if a block can call it."""
    return _known.get(id(value.ufunc if type(value) is Ufunc else value))


def _description(value: Any) -> Any:
    kind = type(value)
    if kind is ndarray or kind is Scalar:
        memory = value._memory
        if type(memory) is _native.Buffer:
            return kind, value.shape, value.strides, value.dtype, memory.index, memory.usm_type, value._writable
    return (function, kind) if (function := known_function(value)) else kind


def describe(values: Values, count: int) -> Hashable:
    """The types and layouts of the block's inputs."""
    return tuple(map(_description, values[:count]))


def exact_value(values: Values, place: int) -> Hashable:
    """For a number, a string, a dtype or a class. Floats go by their text, which tells 0.0 from -0.0."""
    value = values[place]
    return repr(value) if isinstance(value, float | complex | np.inexact) or is_bfloat16(type(value)) else value


def has_plain_attribute(holder: Any, name: str) -> bool:
    """Whether `attribute` gives what Python would, for any instance of the holder's class."""
    if type(holder) is types.ModuleType:
        return True
    member = next((vars(kind)[name] for kind in type(holder).__mro__ if name in vars(kind)), None)
    is_data = isinstance(member, _FIELDS) or not hasattr(type(member), "__get__")
    return is_data and inspect.getattr_static(type(holder), "__getattribute__") in _PLAIN_LOOKUPS


def attribute(values: Values, place: int, name: str) -> Hashable:
    holder = values[place]
    try:
        found = getattr(holder, name) if type(holder) is types.ModuleType else object.__getattribute__(holder, name)
    except AttributeError:
        return None
    return _appended(values, found)


def _appended(values: Values, value: Any) -> Hashable:
    values.append(value)
    description: Hashable = _description(value)
    return description


def _filled(values: Values, part: Any) -> Any:
    if type(part) is Slot:
        return values[part.place]
    if type(part) is slice:
        return slice(_filled(values, part.start), _filled(values, part.stop), _filled(values, part.step))
    return tuple([_filled(values, each) for each in part]) if type(part) is tuple else part


def result(values: Values, function: Callable[..., Any], *operands: Any) -> Hashable:
    """Calls a function that has no effects. If it raises, the answer is None, and the statement will raise it again."""
    try:
        found = function(*[_filled(values, operand) for operand in operands])
    except Exception:
        return None
    return _appended(values, found)


class Hazard(NamedTuple):
    """When a store could change what another work-item loads, by the distance from the stored array to the loaded one."""

    above: int
    below: int
    unless: int | None
    """The distance at which each work-item loads just the element that it stores."""

    def arises(self, distance: int) -> bool:
        return self.above < distance < self.below and distance != self.unless


def collides(values: Values, stored: int, loaded: int, hazards: tuple[Hazard, ...]) -> bool:
    target, source = values[stored], values[loaded]
    return target._memory is source._memory and any(own.arises(source._offset - target._offset) for own in hazards)
