"""`pad`. Each axis is padded in turn, so a corner is made from the padding of the earlier axes."""

from typing import Any

import numpy as np

from .._jit.order import order_like
from .array import ndarray
from .creation import asnumpy
from .dispatch import implements, missing, on_device
from .quantiles import median

_STATISTICS: dict[str, Any] = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": median}
# The keyword that each mode takes, with its default.
_OPTIONS: dict[str, tuple[str, Any]] = {
    "constant": ("constant_values", 0),
    "linear_ramp": ("end_values", 0),
    **dict.fromkeys(["edge", "wrap", "empty"], ("", None)),
    **dict.fromkeys(["reflect", "symmetric"], ("reflect_type", "even")),
    **dict.fromkeys(_STATISTICS, ("stat_length", None)),
}


def _pairs(value: Any, ndim: int) -> Any:
    """A value for each side of each axis."""
    pairs = np.empty((ndim, 2), (given := asnumpy(value)).dtype)
    pairs[...] = given
    return pairs


def _widths(pad_width: Any, ndim: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        given, pad_width = pad_width, np.zeros((ndim, 2), int)
        for axis, width in given.items():
            pad_width[axis] = width
    if (widths := _pairs(pad_width, ndim)).dtype.kind not in "iu":
        raise TypeError("`pad_width` must hold integers")
    if (widths < 0).any():
        raise ValueError("`pad_width` must not be negative")
    return list(widths.tolist())


def _margin(core: ndarray, width: int, mode: str, option: Any) -> Any:
    """What follows `core` along its first axis."""
    length, places = len(core), np.arange(len(core), len(core) + width)
    if mode == "edge":
        return core[-1:]
    if mode == "wrap":
        return core[places % length]
    if mode in ("reflect", "symmetric"):
        repeats_edge = mode == "symmetric"
        period = max(1, 2 * (length - 1 + repeats_edge))
        return core[np.minimum(places % period, period - repeats_edge - places % period)]
    if mode == "linear_ramp":
        dtype = np.result_type(core.dtype, 1.0)
        steps = np.arange(width - 1, -1, -1, dtype=dtype).reshape(-1, *[1] * (core.ndim - 1))
        ramp = (core[-1:].astype(dtype) - option.item()) / width * steps + option.item()
        return np.floor(ramp) if core.dtype.kind in "iu" else ramp
    if option is not None and option < (mode in ("maximum", "minimum")):
        raise ValueError("`stat_length` must be positive")
    value = _STATISTICS[mode](core if option is None else core[max(0, length - round(option)) :], 0, keepdims=True)
    return value.round() if core.dtype.kind in "iu" else value


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", **options: Any) -> Any:
    source = on_device(array)
    if callable(mode) or options.get("reflect_type", "even") != "even":
        raise TypeError(missing("pad` with a function, or with an odd `reflect_type"))
    if mode not in _OPTIONS:
        raise ValueError(f"there is no mode {mode!r}")
    keyword, default = _OPTIONS[mode]
    if others := options.keys() - {keyword}:
        raise ValueError(f"mode {mode!r} does not take `{others.pop()}`")
    widths, values = _widths(pad_width, source.ndim), _pairs(options.get(keyword, default), source.ndim)
    shape = tuple(extent + sum(pair) for extent, pair in zip(source.shape, widths, strict=True))
    result = source._sibling(shape, source.dtype, order_like(source, "A"))
    inside = [slice(before, before + extent) for extent, (before, _) in zip(source.shape, widths, strict=True)]
    result[(*inside, ...)] = source
    for axis in range(source.ndim * (mode != "empty")):
        if mode != "constant" and not source.shape[axis] and any(widths[axis]):
            raise ValueError(f"mode {mode!r} cannot extend axis {axis}, which is empty")
        lines = result[(*[slice(None)] * (axis + 1), *inside[axis + 1 :])].transpose(
            axis, *range(axis), *range(axis + 1, source.ndim)
        )
        # Reversed, the start of a line is padded as its end is.
        for line, width, option in zip((lines[::-1], lines), widths[axis], values[axis], strict=True):
            if width and line.size:
                core = line[-width - source.shape[axis] : -width]
                line[-width:] = option if mode == "constant" else _margin(core, width, mode, option)
    return result
