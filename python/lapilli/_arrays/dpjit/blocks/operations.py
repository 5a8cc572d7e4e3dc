"""NumPy's element-wise functions and reductions, on a graph's nodes.

The dtypes and loops are those that `ufuncs` chooses for arrays. A function lacks the keywords that cannot be traced, such
as `out`, so that a call with one fails and runs as it was written.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...._jit.order import Shape, contiguous_strides, iteration_order
from ...._language.dtypes import finfo, is_bfloat16, is_numeric, kind_of
from ... import loops, ufuncs
from ...array import ndarray
from ...expression import Expression
from ...folding import Fold
from . import views
from .graph import FIRST, Home, Map, Node, Number, Reduction, Step, UntraceableError

_PLACEMENTS = ("device", "shared", "host")
_MODEL = ndarray(None, 0, (0,), (0,), np.dtype(bool), False)
"""Stands for the arrays in an expression that is built only to see its loops."""


class Changing(NamedTuple):
    """A number that may differ from call to call."""

    kind: type
    converted: Callable[[type], Number]


def _map(function: Callable[..., Any], operands: tuple[Node | Number, ...], dtype: np.dtype[Any]) -> Map:
    arrays = [operand for operand in operands if isinstance(operand, Node)]
    if len({array.home.device for array in arrays}) > 1:
        raise UntraceableError
    home = Home(arrays[0].home.device, min((array.home.usm_type for array in arrays), key=_PLACEMENTS.index))
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    order = iteration_order(list(map(views.layout_of, arrays))) if len(shape) > 1 else "C"
    strides = contiguous_strides(shape, dtype.itemsize, order)
    return Map(shape, strides, dtype, home, function, operands, is_scalar=not shape)


def _through(build: Callable[..., Expression], *operands: Any) -> Map:
    """The nodes for what `build` makes of arrays. Only a single operation can have an operand that is `Changing`."""
    nodes: dict[Expression, Node] = {}

    def stand_in(operand: Any) -> Any:
        if not isinstance(operand, Node):
            return operand.kind(1) if isinstance(operand, Changing) else operand
        expression = Expression(loops.same, (_MODEL,), operand.dtype)
        nodes[expression] = operand
        return expression

    def converted(value: Any, given: Any = None) -> Node | Number:
        if isinstance(value, np.generic):
            return given.converted(type(value)) if isinstance(given, Changing) else Number(value)
        return nodes.get(value) or _map(value.function, tuple(map(converted, value.operands)), value.dtype)

    whole = build(*ufuncs.prepared(tuple(map(stand_in, operands))))
    if whole in nodes:
        return cast(nodes[whole], whole.dtype)
    given = operands if any(isinstance(each, Changing) for each in operands) else [None] * len(whole.operands)
    return _map(whole.function, tuple(map(converted, whole.operands, given)), whole.dtype)


def elementwise(ufunc: np.ufunc, *operands: Any) -> Map:
    if len(operands) != ufunc.nin or ufunc not in loops.UFUNCS:
        raise UntraceableError
    return _through(functools.partial(ufuncs.lazily, ufunc), *operands)


def cast(node: Node, dtype: np.dtype[Any]) -> Map:
    return _map(loops.conversion(node.dtype, dtype), (node,), dtype)


def _as(node: Node, dtype: np.dtype[Any]) -> Node:
    return node if node.dtype == dtype else cast(node, dtype)


def astype(x: Node, dtype: Any, /) -> Map:
    """Dropping an imaginary part is left to the array's own method, which warns."""
    if not (is_numeric(dtype := np.dtype(dtype)) and dtype.isnative) or (
        x.dtype.kind == "c" and kind_of(dtype) in "iuf"
    ):
        raise UntraceableError
    return dataclasses.replace(cast(x, dtype), is_scalar=x.is_scalar)


def where(condition: Any, x: Any, y: Any, /) -> Map:
    return dataclasses.replace(_through(ufuncs.choice, condition, x, y), is_scalar=False)


def clip(a: Node, /, min: Any = None, max: Any = None) -> Map:
    if min is None and max is None:
        raise UntraceableError
    if min is None:
        return _through(lambda x, high: ufuncs.clipped(x, None, high), a, max)
    return _through(ufuncs.clipped, a, min, *[max] * (max is not None))


def _axes(node: Node, axis: Any) -> tuple[int, ...]:
    return tuple(range(len(node.shape))) if axis is None else normalize_axis_tuple(axis, len(node.shape))


def _count(node: Node, axis: Any) -> int:
    return math.prod(node.shape[own] for own in _axes(node, axis))


def _folded(ufunc: np.ufunc, node: Node, axis: Any, dtype: np.dtype[Any], keepdims: bool) -> Reduction:
    """The elements are cast to `dtype`, and the result is in the dtype in which they were combined."""
    if not is_numeric(dtype):
        raise UntraceableError
    axes, fold = _axes(node, axis), Fold.of(ufunc, dtype)
    remaining = [own for own in range(len(node.shape)) if keepdims or own not in axes]
    shape: Shape = tuple(1 if own in axes else node.shape[own] for own in remaining)
    kept = tuple(
        FIRST if own in axes or extent == 1 else Step(remaining.index(own)) for own, extent in enumerate(node.shape)
    )
    own_type = fold.identity.dtype
    # The cast also narrows a small integer, which a kernel widens as it reads it.
    operand = cast(_as(node, dtype), own_type)
    long = tuple(sorted(own for own in axes if node.shape[own] > 1))
    strides = contiguous_strides(shape, own_type.itemsize)
    return Reduction(shape, strides, own_type, node.home, fold, operand, long, kept, is_scalar=not shape)


def _loop_type(ufunc: np.ufunc, node: Node, dtype: Any) -> np.dtype[Any]:
    signature = (None if dtype is None else np.dtype(dtype), None, None)
    return ufunc.resolve_dtypes((None, node.dtype, None), signature=signature, reduction=True, casting="unsafe")[0]


def _accumulate(ufunc: np.ufunc, a: Node, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Node:
    dtype = _loop_type(ufunc, a, dtype)
    return _as(_folded(ufunc, a, axis, dtype, keepdims), dtype)


def _select(ufunc: np.ufunc, dtype: Any, a: Node, axis: Any = None, *, keepdims: bool = False) -> Node:
    return _accumulate(ufunc, a, axis, dtype, keepdims=keepdims)


def _count_nonzero(a: Node, axis: Any = None, *, keepdims: bool = False) -> Node:
    return _accumulate(np.add, cast(a, np.dtype(bool)), axis, keepdims=keepdims)


def _mean_type(node: Node, dtype: Any) -> np.dtype[Any]:
    return _loop_type(np.add, node, np.float64 if dtype is None and node.dtype.kind in "biu" else dtype)


def _average(node: Node, axis: Any, dtype: np.dtype[Any], keepdims: bool, ddof: float = 0) -> Node:
    count = max(0.0, float(_count(node, axis) - ddof))
    return _as(elementwise(np.divide, _folded(np.add, node, axis, dtype, keepdims), count), dtype)


def _mean(a: Node, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Node:
    return _average(a, axis, _mean_type(a, dtype), keepdims)


def _squared_magnitude(node: Node) -> Node:
    """A 16-bit float is squared as float32, which does not overflow."""
    wide = _as(node, np.result_type(node.dtype, np.float32))
    return elementwise(np.square, elementwise(np.absolute, wide) if wide.dtype.kind == "c" else wide)


def _real(dtype: np.dtype[Any]) -> np.dtype[Any]:
    real: np.dtype[Any] = finfo(dtype).dtype
    return real


def _var(a: Node, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Node:
    dtype = _mean_type(a, None)
    centre = _average(a, axis, np.result_type(dtype, np.float32), keepdims=True)
    squares = _squared_magnitude(elementwise(np.subtract, a, centre))
    return _as(_average(squares, axis, squares.dtype, keepdims, ddof), _real(dtype))


def _std(a: Node, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Node:
    return elementwise(np.sqrt, _var(a, axis, ddof=ddof, keepdims=keepdims))


def _norm(x: Node, ord: None = None, axis: Any = None, keepdims: bool = False) -> Node:
    """Only the default norm, which is Euclidean or Frobenius's."""
    if ord is not None or (axis is not None and len(_axes(x, axis)) not in (1, 2)):
        raise UntraceableError
    # NumPy takes the norm of bfloat16 in float64, as it does that of integers.
    dtype = _mean_type(x, np.float64 if is_bfloat16(x.dtype.type) else None)
    total = _accumulate(np.add, _squared_magnitude(_as(x, dtype)), axis, keepdims=keepdims)
    return _as(elementwise(np.sqrt, total), _real(dtype))


REDUCTIONS: dict[Any, Callable[..., Node]] = {
    np.sum: functools.partial(_accumulate, np.add),
    np.prod: functools.partial(_accumulate, np.multiply),
    **dict.fromkeys((np.max, np.amax), functools.partial(_select, np.maximum, None)),
    **dict.fromkeys((np.min, np.amin), functools.partial(_select, np.minimum, None)),
    np.any: functools.partial(_select, np.logical_or, bool),
    np.all: functools.partial(_select, np.logical_and, bool),
    np.count_nonzero: _count_nonzero,
    np.mean: _mean,
    np.var: _var,
    np.std: _std,
    np.linalg.norm: _norm,
}
FUNCTIONS: dict[Any, Callable[..., Node]] = REDUCTIONS | {
    np.where: where,
    np.clip: clip,
    np.astype: astype,
    np.transpose: views.transpose,
    np.swapaxes: views.swapaxes,
    np.reshape: views.reshape,
    np.expand_dims: views.expand_dims,
    np.squeeze: views.squeeze,
}
"""What each of NumPy's functions that can be traced does to nodes."""

METHODS: dict[str, Callable[..., Node]] = {
    **{own.__name__: function for own, function in FUNCTIONS.items() if hasattr(np.ndarray, own.__name__)},
    "reshape": lambda a, *shape: views.reshape(a, shape[0] if len(shape) == 1 else shape),
    "transpose": lambda a, *axes: views.transpose(a, axes[0] if len(axes) == 1 else axes or None),
}
