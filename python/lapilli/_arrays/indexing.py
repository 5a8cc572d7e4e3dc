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
from .._language.work_item import global_id
from .._native import Range, call_kernel
from .array import Scalar, element, ndarray
from .copying import as_bits, assign, host_shape
from .dispatch import by_numpy, implements, imported, on_device
from .expression import computed
from .folding import with_three_axes
from .shapes import broadcast_to
from .ufuncs import cast, choice, clipped, into, lazily, mapped

_INDEX = np.dtype(np.int64)


def _parts(key: Any) -> list[Any]:
    """Each part of a key as None, `...`, a slice, an int, or an array of integers or bools."""

    def normalise(part: Any) -> Any:
        if part is None or part is Ellipsis or type(part) in (int, slice):
            return part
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


def _check_bounds(index: Any, axis: int, extent: int) -> None:
    for end in (index,) if isinstance(index, int) else (int(index.min()), int(index.max())):
        if not -extent <= end < extent:
            raise IndexError(f"index {end} is out of bounds for axis {axis} with size {extent}")


@dataclass
class _Selection:
    """The axes of `view` from `first` to `end` are indexed together, as one, by `places`."""

    view: ndarray
    first: int
    end: int
    places: ndarray
    may_repeat: bool

    @property
    def shape(self) -> Shape:
        return self.view.shape[: self.first] + self.places.shape + self.view.shape[self.end :]

    def arranged(self, selected: ndarray) -> ndarray:
        return as_bits(with_three_axes(selected, self.first, self.first + self.places.ndim))


def _select(array: ndarray, parts: list[Any]) -> _Selection:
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
                    _check_bounds(part, own_axis, extents[0])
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
        _check_bounds(*indices)
    may_repeat = bool(unchecked)
    start = is_advanced.index(True)
    if all(is_advanced[start : start + sum(is_advanced)]):
        return _Selection(view, axes[0], axes[-1] + 1, places, may_repeat)
    others = [axis for axis in range(view.ndim) if axis not in axes]
    return _Selection(view.transpose(axes + others), 0, len(axes), places, may_repeat)


@essential
def _gather(out: Any, source: Any, places: Any) -> None:
    a, n, b = global_id(2), global_id(1), global_id(0)
    out[a, n, b] = source[a, places[n], b]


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


def get(array: Any, key: Any) -> Any:
    if isinstance(key, str):
        return array._view(array._layout()[key])
    parts = _parts(key)
    if not any(map(_is_array, parts)):
        view = _view(array, parts)
        if not (view.ndim or _has_ellipsis(parts)):
            return element(view)
        return view.copy() if _holds_array(key) else view
    if array._is_simulated:
        return by_numpy(operator.getitem, (array, tuple(parts)), {})
    selection = _select(array, parts)
    result = array._sibling(selection.shape, array.dtype)
    out, source = selection.arranged(result), with_three_axes(selection.view, selection.first, selection.end)
    call_kernel(_gather, Range(*out.shape), out, as_bits(source), selection.places.reshape(-1))
    return result


def put(array: Any, key: Any, value: Any) -> None:
    if isinstance(value, Scalar) and value.dtype.kind in "fc" and array.dtype.kind in "iu":
        # NumPy raises for a scalar that no integer can hold, such as a NaN, and only the host can tell.
        value = value[()]
    parts = [] if isinstance(key, str) else _parts(key)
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
    return _put_selected(_select(array, parts), values)


def _put_selected(selection: _Selection, values: ndarray) -> None:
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
    if destination._memory is not view._memory:
        assign(view, destination.reshape(view.shape))


@essential
def _compact(out: Any, counts: Any) -> None:
    i = global_id(0)
    if counts[i] > (counts[i - 1] if i > 0 else 0):
        out[counts[i] - 1] = i


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> ndarray:
    array = on_device(a)
    counts = array.astype(bool, "C", copy=False).cumsum(dtype=np.uint32 if array.size < 2**32 else np.int64)
    out = array._sibling((int(counts[-1]) if array.size else 0,), _INDEX)
    call_kernel(_compact, Range(array.size), out, counts)
    return out


@implements(np.nonzero)
def nonzero(a: Any) -> tuple[ndarray, ...]:
    array = on_device(a)
    if array.ndim == 0:
        raise ValueError("nonzero needs an array with at least one axis")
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
