"""Basic indexing, transposes and reshapes of a graph's nodes."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from ...._jit.order import Shape
from .graph import FIRST, Index, Node, Step, UntraceableError, View, base_of, composed


def layout_of(node: Node) -> NDArray[Any]:
    """A NumPy array on which to work out a layout. It has no memory, so its elements must never be read."""
    return as_strided(np.empty(1, node.dtype), node.shape, node.strides, writeable=False)


def _view(node: Node, shape: Shape, strides: Shape, offset: int, index: Index | None) -> View:
    if node.is_scalar or 0 in shape:
        raise UntraceableError
    if isinstance(node, View):
        offset += node.offset
        index = None if index is None or node.index is None else composed(index, node.index)
    return View(shape, strides, node.dtype, node.home, base_of(node), offset, index)


def subscript(node: Node, key: Any) -> View:
    """The key has only ints, slices, None and `...`. A single element is given as a view with no axes."""
    parts = list(key) if type(key) is tuple else [key]
    if Ellipsis not in parts:
        parts.append(...)
    layout, at = layout_of(node)[tuple(parts)], parts.index(...)
    parts[at : at + 1] = [slice(None)] * (len(node.shape) - sum(type(part) in (int, slice) for part in parts))
    index: list[Step] = []
    axis = 0
    for part in parts:
        if part is not None:
            taken = range(node.shape[len(index)])[part]
            if isinstance(taken, int):
                index.append(Step(None, taken))
                continue
            index.append(Step(axis, taken.start, taken.step) if len(taken) > 1 else Step(None, taken.start))
        axis += 1
    offset = sum(step.start * stride for step, stride in zip(index, node.strides, strict=True))
    return _view(node, layout.shape, layout.strides, offset, tuple(index))


def transpose(a: Node, axes: Any = None) -> View:
    layout, ndim = layout_of(a).transpose(axes), len(a.shape)
    order = range(ndim)[::-1] if axes is None else normalize_axis_tuple(axes, ndim)
    index = tuple(Step(order.index(axis)) if extent > 1 else FIRST for axis, extent in enumerate(a.shape))
    return _view(a, layout.shape, layout.strides, 0, index)


def swapaxes(a: Node, axis1: int, axis2: int) -> View:
    order = list(range(len(a.shape)))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return transpose(a, order)


def reshape(a: Node, /, shape: Any) -> View:
    """Only a reshape that needs no copy."""
    layout = np.reshape(layout_of(a), shape, copy=False)
    long = [axis for axis, extent in enumerate(layout.shape) if extent > 1]
    index = None
    if [layout.shape[axis] for axis in long] == [extent for extent in a.shape if extent > 1]:
        index = tuple(Step(long.pop(0)) if extent > 1 else FIRST for extent in a.shape)
    return _view(a, layout.shape, layout.strides, 0, index)


def expand_dims(a: Node, axis: Any) -> View:
    return reshape(a, np.expand_dims(layout_of(a), axis).shape)


def squeeze(a: Node, axis: Any = None) -> View:
    return reshape(a, layout_of(a).squeeze(axis).shape)
