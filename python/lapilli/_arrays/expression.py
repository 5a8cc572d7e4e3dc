"""Element-wise work. An expression is a tree of functions of numbers over arrays, and runs as one kernel."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .. import _native
from .._jit.decorators import essential
from .._jit.devices import SIMULATOR
from .._jit.order import contiguous_strides, iteration_order
from .._language.functions import DeviceFunction, Kernel
from .._language.work_item import global_id
from .array import ndarray
from .methods import Operand

Function = Callable[..., Any]
Structure = Any
"""The index of a leaf, or a tuple of a function and the structures of its operands."""

_T = TypeVar("_T")

_KEPT_KERNELS = 1024
_LARGEST_TREE = 48
"""More nodes than this are not fused, which keeps a kernel within the limits on calls and arguments."""


class Expression(Operand):
    """Its operands are expressions, device arrays and numbers. At least one array is among its leaves."""

    __slots__ = ("dtype", "function", "operands", "size")

    def __init__(self, function: Function, operands: tuple[Any, ...], dtype: np.dtype[Any]) -> None:
        self.function, self.operands, self.dtype, self.size = function, operands, dtype, 1
        for operand in operands:
            self.size += operand.size if type(operand) is Expression else 1
        if self.size > _LARGEST_TREE:
            self.operands, self.size = tuple(map(computed, operands)), 1 + len(operands)

    def _structure(self, leaves: list[Any]) -> Structure:
        structure: list[Any] = [self.function]
        earlier = len(leaves)
        for operand in self.operands:
            if type(operand) is Expression:
                structure.append(operand._structure(leaves))
                continue
            # An array that a fused expression uses twice is read once. A single operation has one kernel regardless.
            for index in range(earlier):
                if leaves[index] is operand and isinstance(operand, ndarray):
                    structure.append(index)
                    break
            else:
                structure.append(len(leaves))
                leaves.append(operand)
        return tuple(structure)

    def compute(self, out: ndarray | None = None) -> ndarray:
        """`out` has the expression's dtype, and may overlap its operands."""
        leaves: list[Any] = []
        kernel = kernel_for(self._structure(leaves))
        if out is None:
            out = _result_anywhere(tuple(leaves), self.dtype)
        if not _native.for_each_element(kernel, (out, *leaves)):
            out[...] = self.compute()
        return out


def computed(value: Any) -> Any:
    return value.compute() if type(value) is Expression else value


def result_for(operands: tuple[Any, ...], dtype: np.dtype[Any]) -> ndarray:
    """A new array for the result of an element-wise operation, with its axes in the same order as the operands'."""
    out: ndarray = _native.result_for(operands, dtype, ndarray)
    if out.ndim < 3:
        return out
    # The extension chooses only between row-major and column-major order.
    arrays = [operand for operand in operands if isinstance(operand, ndarray)]
    if all(array._is_row_major for array in arrays):
        return out
    strides = contiguous_strides(out.shape, out.itemsize, iteration_order([array._layout() for array in arrays]))
    return ndarray(out._memory, 0, out.shape, strides, dtype, True)


def _result_anywhere(leaves: tuple[Any, ...], dtype: np.dtype[Any]) -> ndarray:
    for leaf in leaves:
        if isinstance(leaf, ndarray) and not leaf._is_simulated:
            return result_for(leaves, dtype)
    return ndarray._empty(np.broadcast_shapes(*map(np.shape, leaves)), dtype, SIMULATOR)


def _position(shape: Any) -> Any:
    """The element of this work-item, in a launch by `for_each_element`."""
    if len(shape) == 1:
        return (global_id(0),)
    position: Any = (global_id(1), global_id(0))
    if len(shape) == 2:
        return position
    rest = global_id(2)
    for extent in shape[-3:0:-1]:
        position, rest = (rest % extent, *position), rest // extent
    return (rest, *position)


def _evaluator(structure: Structure) -> Function:
    """Makes a kernel-language function that computes a tree from the values of its leaves. The compiler inlines it."""
    if isinstance(structure, int):
        return lambda values: values[structure]
    function, parts = structure[0], tuple(map(_evaluator, structure[1:]))

    def node(values: Any) -> Any:
        operands: Any = ()
        for part in parts:
            operands = (*operands, part(values))
        return function(*operands)

    return node


def _users_functions(part: Structure | Function) -> list[DeviceFunction]:
    if isinstance(part, tuple):
        return [function for each in part for function in _users_functions(each)]
    own = getattr(part, "inner", part)
    return [own] if isinstance(own, DeviceFunction) else []


def cached_by_function(make: Callable[..., _T]) -> Callable[..., _T]:
    """Caches a function whose first argument is a structure or a function of numbers.

    What is made from a user's function is kept on that function, so that the two are freed together. Of several, it is
    kept on the newest, which is the likeliest to be defined again.
    """
    shared: dict[Any, _T] = {}

    @functools.wraps(make)
    def cached(*args: Any) -> _T:
        if (found := shared.get(args)) is not None:
            return found
        users = _users_functions(args[0])
        kept = max(users, key=lambda function: function.serial).derived.setdefault(make, {}) if users else shared
        if (found := kept.get(args)) is None:
            if len(kept) >= _KEPT_KERNELS:
                kept.pop(next(iter(kept.copy())), None)
            found = kept[args] = make(*args)
        return found

    return cached


@cached_by_function
def kernel_for(structure: Structure) -> Kernel:
    evaluate = _evaluator(structure)

    def elementwise(item: Any, out: Any, *leaves: Any) -> None:
        position = _position(out.shape)
        values: Any = ()
        for leaf in leaves:
            values = (*values, leaf[position] if getattr(leaf, "ndim", 0) else leaf)
        out[position] = evaluate(values)

    users = _users_functions(structure)
    if not users:
        return essential(elementwise)
    # The user's code may change, and may loop for ever.
    elementwise.__name__ = elementwise.__qualname__ = users[0].__name__
    return Kernel(elementwise, {"fma": False}, [])  # type: ignore[arg-type]


@essential
def _generate(item: Any, function: Any, out: Any, *args: Any) -> None:
    out[item.get_id(0)] = function(item.get_id(0), *args)


def generate(function: Function, out: ndarray, *args: Any) -> ndarray:
    """Fills a new array with a function of each element's place in it. The function must take an array of places too."""
    flat = out.reshape(-1)
    if out._is_simulated:
        with np.errstate(all="ignore"):
            flat._simulated()[...] = function(np.arange(out.size), *args)
    else:
        _native.call_kernel(_generate, _native.Range(out.size), function, flat, *args)
    return out
