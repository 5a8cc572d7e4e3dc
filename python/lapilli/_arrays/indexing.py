"""Subscripts. Integers and slices give views; arrays of indices and masks gather and scatter."""

import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .. import atomic
from .._jit.decorators import essential
from .._jit.memory import host_array
from .._jit.order import Shape
from .._language.dtypes import kind_of
from .._language.work_item import global_id
from .._native import Range, call_kernel
from .array import Scalar, element, ndarray
from .compaction import compacted
from .copying import as_bits, assign, host_shape
from .dispatch import by_numpy, implements, imported, on_device
from .expression import computed
from .folding import with_three_axes
from .gathering import check_bounds, gather
from .shapes import broadcast_to, stack
from .ufuncs import cast, choice, clipped, into, lazily, mapped

_INDEX = np.dtype(np.int64)


def parts_of(key: Any) -> list[Any]:
    """Each part of a key as None, `...`, a slice, an int, or an array of integers or bools."""

    def normalise(part: Any) -> Any:
        if part is None or part is Ellipsis or type(part) in (int, slice):
            return part
        if hasattr(part, "__index__") and not (hasattr(part, "dtype") or isinstance(part, bool)):
            return operator.index(part)
        array = part if isinstance(part := imported(part), ndarray) else host_array(part)
        if array.size == 0 and isinstance(part, list | tuple):
            return array.astype(_INDEX)
        if array.dtype.kind not in "biu":
            raise IndexError(
                f"an index is an integer, a slice, `...`, None, or an array of integers or bools, not {array.dtype}"
            )
        return operator.index(array) if array.ndim == 0 and array.dtype != bool else array

    return [normalise(part) for part in (key if isinstance(key, tuple) else (key,))]


def _is_array(part: Any) -> bool:
    return isinstance(part, ndarray | np.ndarray)


def _holds_array(key: Any) -> bool:
    """Whether a key has an array among its parts. One with no axes indexes as an integer does, but gives a copy."""
    return any(_is_array(part) and type(part) is not Scalar for part in (key if isinstance(key, tuple) else (key,)))


def _has_ellipsis(parts: list[Any]) -> bool:
    return any(part is Ellipsis for part in parts)


def _view(array: ndarray, parts: list[Any]) -> ndarray:
    return array._view(array._layout()[tuple(parts) if _has_ellipsis(parts) else (*parts, ...)])


def _axes_taken(part: Any) -> int:
    return 0 if part is None or part is Ellipsis else part.ndim if _is_array(part) and part.dtype == bool else 1


def _append_index(so_far: Any, index: Any, extent: Any) -> Any:
    return so_far * extent + (index + extent if index < 0 else index)


@dataclass
class Selection:
    """The axes of `view` from `first` to `end` are indexed together, as one, by `places`."""

    view: ndarray
    first: int
    end: int
    places: ndarray
    may_repeat: bool

    @property
    def shape(self) -> Shape:
        return self.view.shape[: self.first] + self.places.shape + self.view.shape[self.end :]

    def write_back(self, flattened: ndarray) -> None:
        """Completes a write to `view` with three axes, if that had to be a copy."""
        if flattened._memory is not self.view._memory:
            assign(self.view, flattened.reshape(self.view.shape))

    def arranged(self, selected: ndarray) -> ndarray:
        return as_bits(with_three_axes(selected, self.first, self.first + self.places.ndim))


def select(array: ndarray, parts: list[Any]) -> Selection:
    is_advanced = [_is_array(part) or isinstance(part, int) for part in parts]
    # NumPy checks the number of indices, and the slices.
    whole: list[Any] = [slice(None)]
    basic = [
        each
        for part, advanced in zip(parts, is_advanced, strict=True)
        for each in ((whole * _axes_taken(part) or [None]) if advanced else [part])
    ]
    view, spare = _view(array, basic), array.ndim - sum(map(_axes_taken, parts))
    axes: list[int] = []
    unchecked: list[tuple[Any, int, int]] = []
    places: Any = np.int64(0)
    axis = own_axis = 0
    for part, advanced in zip(parts, is_advanced, strict=True):
        width = spare if part is Ellipsis else max(1, _axes_taken(part))
        if advanced:
            extents = view.shape[axis : axis + width]
            if _is_array(part) and part.dtype == bool:
                if part.shape not in (extents, ()):
                    raise IndexError(f"a mask of shape {part.shape} does not match axes of shape {extents}")
                index = flatnonzero(on_device(part, array))
            else:
                if isinstance(part, int):
                    check_bounds(part, own_axis, extents[0])
                else:
                    unchecked.append((part, own_axis, extents[0]))
                index = on_device(part, array)
            places = mapped(_append_index, (places, index, np.int64(math.prod(extents))), (_INDEX,) * 3, _INDEX)
            axes += range(axis, axis + width)
        axis, own_axis = axis + width, own_axis + (spare if part is Ellipsis else _axes_taken(part))
    try:
        places = computed(places)
    except ValueError as problem:
        raise IndexError(f"the indexing arrays do not match: {problem}") from None
    # Arrays of indices that broadcast to nothing select nothing, so as in NumPy, none of them is out of bounds.
    for indices in unchecked if places.size else ():
        check_bounds(*indices)
    may_repeat = bool(unchecked)
    start = is_advanced.index(True)
    if all(is_advanced[start : start + sum(is_advanced)]):
        return Selection(view, axes[0], axes[-1] + 1, places, may_repeat)
    others = [axis for axis in range(view.ndim) if axis not in axes]
    return Selection(view.transpose(axes + others), 0, len(axes), places, may_repeat)


@essential
def _scatter(destination: Any, values: Any, places: Any, last_uses: Any) -> None:
    a, n, b = global_id(2), global_id(1), global_id(0)
    if last_uses is None or last_uses[places[n]] == n:
        destination[a, places[n], b] = values[a, n, b]


@essential
def _note_use(last_uses: Any, places: Any, is_first_pass: bool) -> None:
    """The first pass overwrites what the memory held, so only the places in use are ever touched."""
    n = global_id(0)
    if is_first_pass:
        atomic.exch(last_uses, places[n], n)
    else:
        atomic.max(last_uses, places[n], n)


def _taken(array: ndarray, first: int, end: int, places: ndarray, unchecked_axis: int | None = None) -> ndarray:
    """Indexes the axes from `first` to `end` as one."""
    result = array._sibling(array.shape[:first] + places.shape + array.shape[end:], array.dtype)
    out, source = with_three_axes(result, first, first + places.ndim), with_three_axes(array, first, end)
    gather(out, source, places if places.ndim == 1 else places.reshape(-1), unchecked_axis)
    return result


def _by_one_array(array: ndarray, axis: int, index: Any) -> ndarray | None:
    """Indexes from an axis on with one array, which needs no pass to combine places. None if it does not fit."""
    if index.dtype == bool:
        if index.shape == array.shape:
            return compacted(on_device(index, array).reshape(-1), array.reshape(-1)) if axis == 0 else None
        fits = index.shape == array.shape[axis : axis + index.ndim]
        return _taken(array, axis, axis + index.ndim, flatnonzero(on_device(index, array))) if fits else None
    if isinstance(index, ndarray):
        return _taken(array, axis, axis + 1, index, axis)
    if index.size:
        check_bounds(index, axis, array.shape[axis])
    return _taken(array, axis, axis + 1, on_device(index, array))


def get(array: Any, key: Any) -> Any:
    if isinstance(key, str):
        return array._view(array._layout()[key])
    parts = parts_of(key)
    if not any(map(_is_array, parts)):
        view = _view(array, parts)
        if not (view.ndim or _has_ellipsis(parts)):
            return element(view)
        return view.copy() if _holds_array(key) else view
    if array._is_simulated:
        return by_numpy(operator.getitem, (array, tuple(parts)), {})
    *before, last = parts
    if len(parts) <= array.ndim and all(type(part) is slice and part == slice(None) for part in before) and last.ndim:
        if (found := _by_one_array(array, len(before), last)) is not None:
            return found
    selection = select(array, parts)
    return _taken(selection.view, selection.first, selection.end, selection.places)


def put(array: Any, key: Any, value: Any) -> None:
    if isinstance(value, Scalar) and kind_of(value.dtype) in "fc" and array.dtype.kind in "iu":
        # NumPy raises for a scalar that no integer can hold, such as a NaN, and only the host can tell.
        value = value[()]
    if (view := array._basic_view(key)) is not None:
        return assign(view, value)
    parts = [] if isinstance(key, str) else parts_of(key)
    if not any(map(_is_array, parts)):
        return assign(array[key] if isinstance(key, str) else _view(array, parts), value)
    if not array._writable:
        raise ValueError("assignment destination is read-only")
    value = computed(value)
    if array._is_simulated:
        by_numpy(operator.setitem, (array, tuple(parts), value), {})
        return None
    # A copy in the array's dtype, which therefore cannot overlap it.
    values = array._sibling(value.shape if isinstance(value, ndarray) else host_shape(value, array.dtype), array.dtype)
    assign(values, value)
    if (
        values.ndim == 0
        and len(parts) == 1
        and (parts[0].shape, parts[0].dtype) == (array.shape, bool)
        and not array.dtype.names
    ):
        return assign(array, choice(on_device(parts[0], array), values, array))
    return _put_selected(select(array, parts), values)


def _put_selected(selection: Selection, values: ndarray) -> None:
    view, places, last_uses = selection.view, selection.places.reshape(-1), None
    while values.ndim > len(selection.shape) and values.shape[0] == 1:
        values = values[0, ...]
    source = selection.arranged(broadcast_to(values, selection.shape))
    destination = with_three_axes(view, selection.first, selection.end)
    if selection.may_repeat:
        # Of the values for one element, NumPy keeps the last.
        last_uses = ndarray._empty(
            destination.shape[1:2], np.dtype(np.int32 if places.size < 2**31 else np.int64), view.device
        )
        for is_first_pass in (True, False):
            call_kernel(_note_use, Range(places.size), last_uses, places, is_first_pass)
    call_kernel(_scatter, Range(*source.shape), as_bits(destination), source, places, last_uses)
    selection.write_back(destination)


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> ndarray:
    return compacted(on_device(a).reshape(-1), None)


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[ndarray, ...]:
    array = on_device(a)
    if array.ndim == 0:
        raise ValueError("nonzero needs an array with at least one axis")
    if array.ndim == 1:
        return (flatnonzero(array),)
    places, steps = flatnonzero(array), [math.prod(array.shape[axis + 1 :]) for axis in range(array.ndim)]
    return tuple(
        lazily(np.remainder, lazily(np.floor_divide, places, step), extent).compute()
        for step, extent in zip(steps, array.shape, strict=True)
    )


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise") -> Any:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f'the mode is "raise", "wrap" or "clip", not {mode!r}')
    array, places = on_device(a, indices), on_device(indices, a)
    array = array.reshape(-1) if axis is None or array.ndim == 0 else array
    axis = normalize_axis_index(axis or 0, array.ndim)
    if places.dtype.kind not in "biu" and places.size:
        raise TypeError(f"the indices must be integers, not {places.dtype}")
    wide, extent = cast(places, _INDEX), array.shape[axis]
    if mode != "raise" and extent:
        places = (lazily(np.remainder, wide, extent) if mode == "wrap" else clipped(wide, 0, extent - 1)).compute()
    elif places.dtype.kind not in "iu":
        places = wide.compute()
    before = (slice(None),) * axis
    # A single index would give a view.
    taken = array[(*before, places)] if places.ndim else array[(*before, int(places), ...)].copy()
    return into(out, taken, "unsafe")


def _along(array: ndarray, indices: ndarray, axis: int) -> tuple[Any, ...]:
    """The key that picks `indices` along an axis, and every place along the others."""
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an array of integers")
    if indices.ndim != array.ndim:
        raise ValueError("`indices` and the array must have the same number of axes")
    grids = np.indices((*array.shape[:axis], 0, *array.shape[axis + 1 :]), sparse=True)
    return (*grids[:axis], indices, *grids[axis + 1 :])


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    array, places = on_device(arr, indices), on_device(indices, arr)
    array = array.reshape(-1) if axis is None else array
    axis = normalize_axis_index(axis or 0, array.ndim)
    others = [(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in (array, places)]
    if others[0] != others[1] or places.dtype.kind not in "iu" or not places.size:
        return array[_along(array, places, axis)]
    result = array._sibling(places.shape, array.dtype)
    out, source, places = (with_three_axes(x, axis, axis + 1) for x in (result, array, places))
    gather(out, source, places, axis)
    return result


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    if not isinstance(arr, ndarray):
        raise TypeError(f"the destination must be a device array, not {type(arr).__name__}")
    target = arr.reshape(-1) if axis is None else arr
    target[_along(target, on_device(indices, arr), normalize_axis_index(axis or 0, target.ndim))] = values
    if target._memory is not arr._memory:
        arr[...] = target.reshape(arr.shape)


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
    array = on_device(a)
    return stack(nonzero(array), 1) if array.ndim else array._sibling((int(bool(array)), 0), _INDEX)


@implements(np.compress)
def compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("the condition must have one axis")
    return take(a, flatnonzero(on_device(condition, a)), axis, out)
