"""Views in other shapes, and arrays that are put together from others."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from .._jit.memory import host_array
from .._jit.order import check_order, iteration_order, order_like
from .array import Scalar, ndarray
from .dispatch import Function, common_placement, device_of, implements, imported, named_as, on_device
from .ufuncs import call, check_cast, dtype_of_out, into


def _viewable(a: Any) -> ndarray:
    """The argument of a function that gives a view. A write to a copy of a NumPy array would be lost, so it is refused."""
    if type(a) is ndarray or not isinstance(a := imported(a), np.ndarray):
        return on_device(a)
    own = ndarray._adopted(host_array(a))
    return ndarray._from_host(a, device_of(), "K")._read_only() if own is None else own


def _viewing(function: Any, writable: bool = True) -> Function:
    """The device's version of a NumPy function that only makes a view."""
    first = next(iter(inspect.signature(function).parameters))

    def view(*args: Any, **keywords: Any) -> ndarray:
        if not args and first not in keywords:
            raise TypeError(f"{function.__name__}() needs an array")
        array = _viewable(args[0] if args else keywords.pop(first))
        layout = function(array._layout(), *args[1:], **keywords)
        return array._view(layout, writable) if isinstance(layout, np.ndarray) else array

    return named_as(function, view, launches=False)


def _viewing_each(function: Any) -> Function:
    """As `_viewing`, for a function that takes any number of arrays."""

    def view(*arys: Any) -> Any:
        views = tuple(array._view(function(array._layout())) for array in map(_viewable, arys))
        return views[0] if len(views) == 1 else views

    return named_as(function, view, launches=False)


swapaxes, moveaxis, flip = map(_viewing, (np.swapaxes, np.moveaxis, np.flip))
squeeze, expand_dims, real, matrix_transpose = map(_viewing, (np.squeeze, np.expand_dims, np.real, np.matrix_transpose))
atleast_1d, atleast_2d = map(_viewing_each, (np.atleast_1d, np.atleast_2d))
broadcast_to, diagonal = _viewing(np.broadcast_to, writable=False), _viewing(np.diagonal, writable=False)


@implements(np.transpose, launches=False)
def transpose(a: Any, axes: Any = None) -> ndarray:
    array = _viewable(a)
    return _from_same_start(array, array._layout().transpose(axes))


@implements(np.broadcast_arrays, launches=False)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[ndarray, ...]:
    arrays = [_viewable(arg) if isinstance(arg, ndarray) else on_device(arg, args)._read_only() for arg in args]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return tuple(array if array.shape == shape else broadcast_to(array, shape) for array in arrays)


@implements(np.unstack, launches=False)
def unstack(x: Any, /, *, axis: int = 0) -> tuple[ndarray, ...]:
    """As `numpy.unstack`, on a device. Even the elements of a vector stay there, as views."""
    moved = moveaxis(x, axis, 0)
    return tuple(moved[index, ...] for index in range(len(moved)))


def _splitting(function: Any) -> Function:
    def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[ndarray]:
        array = _viewable(ary)
        return list(map(array._view, function(array._layout(), np.asarray(indices_or_sections).tolist(), axis)))

    return named_as(function, split, launches=False)


split, array_split = map(_splitting, (np.split, np.array_split))


@implements(np.imag, launches=False)
def imag(val: Any) -> Any:
    array = _viewable(val)
    if array.dtype.kind == "c":
        return array._view(array._layout().imag)
    zero: Any = broadcast_to(on_device(np.zeros((), array.dtype), array), array.shape)
    return zero._as_result() if isinstance(array, Scalar) else zero


def reshaped_view(array: ndarray, shape: Any, order: Any = "C") -> ndarray | None:
    """None if the layout allows no such view."""
    try:
        layout = array._layout().reshape(shape, order=order, copy=False)
    except ValueError as problem:
        if "copy" in str(problem):
            return None
        raise
    return _from_same_start(array, layout)


def _from_same_start(array: ndarray, layout: Any) -> ndarray:
    """A view with the same first element, which is quicker to make since it needs no address."""
    if type(array) is not ndarray:
        return array._view(layout)
    return ndarray(array._memory, array._offset, layout.shape, layout.strides, layout.dtype, array._writable)


@implements(np.reshape, launches=False)
def reshape(a: Any, shape: Any, order: str | None = "C", *, copy: bool | None = None) -> ndarray:
    """A view if the layout allows it, and otherwise a copy."""
    array = _viewable(a)
    if order != "C":
        check_order(order := order or "C", "CFA")
        order = str(order_like(array, order))
    view = reshaped_view(array, shape, order)
    if view is None and copy is False:
        raise ValueError("this array cannot be reshaped without a copy")
    return reshape(array.copy(order), shape, order) if view is None or copy else view


@implements(np.ravel, launches=False)
def ravel(a: Any, order: str | None = "C") -> ndarray:
    array = _viewable(a)
    if order == "K":
        return ravel(transpose(array, iteration_order([array._layout()])))
    order = str(order_like(array, order or "C"))
    return reshape(array if array.flags[order] else array.copy(order), -1, order)


@implements(np.concatenate, launches=False)
def concatenate(
    arrays: Sequence[Any],
    axis: int | None = 0,
    out: Any = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> Any:
    if out is not None and dtype is not None:
        raise TypeError("`out` and `dtype` cannot both be given")
    parts = [ravel(part) if axis is None else part for part in together(arrays)]
    if not parts or not parts[0].ndim:
        raise ValueError("need at least one array to concatenate, with at least one axis")
    axis = normalize_axis_index(axis or 0, parts[0].ndim)
    before, after = parts[0].shape[:axis], parts[0].shape[axis + 1 :]
    if any((part.ndim, part.shape[:axis], part.shape[axis + 1 :]) != (parts[0].ndim, before, after) for part in parts):
        raise ValueError(f"cannot concatenate shapes {', '.join(str(part.shape) for part in parts)} along axis {axis}")
    dtype = dtype if out is None else dtype_of_out(out)
    dtype = np.result_type(*(part.dtype for part in parts)) if dtype is None else np.dtype(dtype)
    shape, (device, usm_type) = (*before, sum(part.shape[axis] for part in parts), *after), common_placement(parts)
    result, start = ndarray._empty(shape, dtype, device, "C", usm_type), 0
    for part in parts:
        check_cast(part.dtype, dtype, casting)
        result[(slice(None),) * axis + (slice(start, start := start + part.shape[axis]),)] = part
    return into(out, result)


def together(arrays: Sequence[Any]) -> list[ndarray]:
    """Each as a device array. Those from the host are placed as the first that is already on a device."""
    given = list(map(imported, arrays))
    if all(isinstance(array, ndarray) for array in given):
        return given
    device, usm_type = common_placement([array for array in given if isinstance(array, ndarray)][:1])
    return [
        array if isinstance(array, ndarray) else ndarray._from_host(host_array(array), device, "A", usm_type)
        for array in given
    ]


@implements(np.stack, launches=False)
def stack(
    arrays: Sequence[Any], axis: int = 0, out: Any = None, *, dtype: DTypeLike | None = None, casting: str = "same_kind"
) -> Any:
    parts = together(arrays)
    if len({part.shape for part in parts}) > 1:
        raise ValueError("all input arrays must have the same shape")
    return concatenate([expand_dims(part, axis) for part in parts], axis, out, dtype=dtype, casting=casting)


@implements(np.vstack, launches=False)
def vstack(tup: Sequence[Any], *, dtype: DTypeLike | None = None, casting: str = "same_kind") -> Any:
    return concatenate([atleast_2d(part) for part in together(tup)], dtype=dtype, casting=casting)


@implements(np.hstack, launches=False)
def hstack(tup: Sequence[Any], *, dtype: DTypeLike | None = None, casting: str = "same_kind") -> Any:
    parts = [atleast_1d(part) for part in together(tup)]
    return concatenate(parts, int(bool(parts) and parts[0].ndim > 1), dtype=dtype, casting=casting)


@implements(np.column_stack, launches=False)
def column_stack(tup: Sequence[Any]) -> Any:
    return concatenate([part if part.ndim > 1 else reshape(part, (part.size, 1)) for part in together(tup)], 1)


@implements(np.append, launches=False)
def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return concatenate((arr, values), axis)


@implements(np.meshgrid, launches=False)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> tuple[ndarray, ...]:
    vectors = [reshape(vector, -1) for vector in together(xi)]
    layouts = np.meshgrid(*(vector._layout() for vector in vectors), copy=False, sparse=sparse, indexing=indexing)
    # A dense grid that is not copied repeats its elements, so it is read-only, as any broadcast is.
    views = [vector._view(layout, sparse) for vector, layout in zip(vectors, layouts, strict=True)]
    return tuple(view.copy() if copy else view for view in views)


@implements(np.roll, launches=False)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    array = source = on_device(a)
    if axis is None:
        return reshape(roll(ravel(array), shift, 0), array.shape)
    for distance, along in np.broadcast(np.asarray(shift), np.asarray(axis)):
        rows = moveaxis(array, along, 0)
        cut, array = (
            -int(distance) % max(len(rows), 1),
            array._sibling(array.shape, array.dtype, order_like(array, "K")),
        )
        rolled = moveaxis(array, along, 0)
        rolled[: len(rows) - cut], rolled[len(rows) - cut :] = rows[cut:], rows[:cut]
    return array.copy("K") if array is source else array


@implements(np.diff, launches=False)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"the order must not be negative, and is {n}")
    if n == 0:
        return _viewable(a)
    array = on_device(a, prepend, append)
    axis = normalize_axis_index(axis, array.ndim)
    if prepend is not None or append is not None:
        edge = (*array.shape[:axis], 1, *array.shape[axis + 1 :])
        parts = together([part for part in (prepend, array, append) if part is not None])
        array = concatenate([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    later, earlier = ((slice(None),) * axis + (part,) for part in (slice(1, None), slice(-1)))
    for _ in range(n):
        array = call(np.not_equal if array.dtype == bool else np.subtract, array[later], array[earlier])
    return array
