"""The device functions that replace an update which several iterations may make to one element.

`x[k] += v` becomes `add(x[k, ...], v)`. If the target is a row or a slice, `x[k] += v * w` becomes
`add(x[k, ...], f, v, w)`, where `f` multiplies two elements: a kernel cannot keep an array expression while it writes.
"""

import builtins
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import atomic, local
from ..._language.atomic_ref import AtomicRef
from .updates import Update

Function = Callable[..., Any]


def can_replace(update: Update, dtype: np.dtype[Any]) -> bool:
    if dtype.kind == "c":
        return update.family == "add"
    if dtype.kind not in "iuf" or dtype.itemsize not in (4, 8):
        return False
    return not update.is_ordered_by_nans if dtype.kind == "f" else update.operation != "divide"


def _broadcast_element(value: Any, shape: Any, index: Any) -> Any:
    if not getattr(value, "ndim", 0):
        return value
    own: Any = ()
    for extent, wanted, position in zip(value.shape, shape[-value.ndim :], index[-value.ndim :]):  # noqa: B905
        if extent != wanted and extent != 1:
            raise ValueError("operands could not be broadcast together")
        own = (*own, 0 if extent == 1 else position)
    return value[own]


def _on_views(update_element: Function) -> Function:
    def update_checked(array: Any, index: Any, value: Any) -> None:
        # An integer that takes a float is truncated at each update, so the order matters. `|` refuses to compile for
        # a float, and the loop then runs serially.
        update_element(array, index, value if array.dtype.kind == "f" or array.dtype.kind == "c" else value | value)

    def update(view: Any, value: Any, *operands: Any) -> None:
        if view.ndim == 0:
            update_checked(view[None], 0, value)
            return
        for place in range(view.size):
            index: Any = ()
            for extent in view.shape[:0:-1]:
                index, place = (place % extent, *index), place // extent
            index = (place, *index)
            elements: Any = ()
            for operand in operands:
                elements = (*elements, _broadcast_element(operand, view.shape, index))
            update_checked(view, index, value(*elements))

    return update


def _by_parts(operation: Function) -> Function:
    def update_element(array: Any, index: Any, value: Any) -> None:
        if array.dtype.kind == "c":
            operation(array.real, index, value.real)
            operation(array.imag, index, value.imag)
        else:
            operation(array, index, value)

    return update_element


def _by_compare_and_swap(combine: Function) -> Function:
    def update_element(array: Any, index: Any, value: Any) -> None:
        element, seen = AtomicRef(array, index), local.array(1, array.dtype)
        seen[0] = element.load()
        while True:
            new = array.dtype.type(combine(seen[0], value))
            # Most updates of an extreme change nothing, and need not contend. Zeros may be equal and differ in sign.
            if (new == seen[0] and (new != 0 or array.dtype.kind != "f")) or element.compare_exchange(seen, new):
                break

    return update_element


add = _on_views(_by_parts(atomic.add))
subtract = _on_views(_by_parts(atomic.sub))
bitwise_and = _on_views(atomic.and_)
bitwise_or = _on_views(atomic.or_)
bitwise_xor = _on_views(atomic.xor)
multiply = _on_views(_by_compare_and_swap(np.multiply))
divide = _on_views(_by_compare_and_swap(np.divide))
minimum = _on_views(_by_compare_and_swap(np.minimum))
maximum = _on_views(_by_compare_and_swap(np.maximum))
min = _on_views(_by_compare_and_swap(builtins.min))
max = _on_views(_by_compare_and_swap(builtins.max))
