"""Discrete Fourier transforms on a device, as in `numpy.fft`. Any length works, and powers of two are the fastest."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import creation, fourier, shapes
from .array import ndarray
from .dispatch import implements, named_as, on_device
from .fourier import Transform
from .ufuncs import into

_OPPOSITE: dict[str | None, str] = {None: "forward", "backward": "forward", "forward": "backward"}


def _family(name: str, kind: Transform) -> list[Callable[..., Any]]:
    """A transform along one axis, along two, and along any number."""

    def one(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Any:
        return into(out, fourier.along_axis(kind, on_device(a, out), n, axis, norm))

    def two(a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None) -> Any:
        return several(a, s, axes, norm, out)

    def several(a: Any, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None) -> Any:
        return into(out, fourier.along_axes(kind, on_device(a, out), s, axes, norm))

    versions = {name: one, f"{name}2": two, f"{name}n": several}
    return [named_as(getattr(np.fft, own), function) for own, function in versions.items()]


fft, fft2, fftn = _family("fft", Transform(is_inverse=False))
ifft, ifft2, ifftn = _family("ifft", Transform(is_inverse=True))
rfft, rfft2, rfftn = _family("rfft", Transform(is_inverse=False, takes_real=True))
irfft, irfft2, irfftn = _family("irfft", Transform(is_inverse=True, gives_real=True))


@implements(np.fft.hfft, launches=False)
def hfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Any:
    return irfft(on_device(a, out).conj(), n, axis, _OPPOSITE.get(norm, norm), out)


@implements(np.fft.ihfft, launches=False)
def ihfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None) -> Any:
    return into(out, rfft(on_device(a, out), n, axis, _OPPOSITE.get(norm, norm)).conj())


def fftfreq(n: int, d: float = 1.0, *, dtype: DTypeLike | None = None, **placement: Any) -> ndarray:
    """The frequency of each result of `fft`. It takes `device` and `usm_type`."""
    return creation.asarray(np.fft.fftfreq(n, float(d)), dtype, **placement)


def rfftfreq(n: int, d: float = 1.0, *, dtype: DTypeLike | None = None, **placement: Any) -> ndarray:
    """The frequency of each result of `rfft`. It takes `device` and `usm_type`."""
    return creation.asarray(np.fft.rfftfreq(n, float(d)), dtype, **placement)


def _shifted(x: Any, axes: int | Sequence[int] | None, direction: int) -> Any:
    array = on_device(x)
    chosen = list(range(array.ndim)) if axes is None else np.ravel(axes).tolist()
    return shapes.roll(array, [direction * (array.shape[axis] // 2) for axis in chosen], chosen)


@implements(np.fft.fftshift, launches=False)
def fftshift(x: Any, axes: int | Sequence[int] | None = None) -> Any:
    return _shifted(x, axes, 1)


@implements(np.fft.ifftshift, launches=False)
def ifftshift(x: Any, axes: int | Sequence[int] | None = None) -> Any:
    return _shifted(x, axes, -1)
