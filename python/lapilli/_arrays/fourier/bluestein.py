"""Fourier transforms of any length, as convolutions with a chirp, which two transforms of a power of two carry out."""

import functools
from typing import Any

import numpy as np

from ..._jit.devices import Device
from ..array import ndarray
from ..expression import Function
from . import stockham
from .stockham import Side, read_whole

_LONGEST_ON_HOST = 1 << 19
"""NumPy transforms this many points sooner than the kernels for that would compile."""


@functools.lru_cache(4)
def _weights(length: int, dtype: np.dtype[Any], device: Device) -> tuple[ndarray, ndarray, ndarray]:
    """The chirp, its conjugate, and the spectrum of that conjugate once it is extended to negative places."""
    padded, steps = 1 << max(1, (2 * length - 2).bit_length()), np.arange(length, dtype=np.uint64)
    # The phase is reduced in integers, so that a long chirp stays accurate.
    chirp = np.exp(steps * steps % np.uint64(2 * length) * (-1j * np.pi / length)).astype(dtype)
    taps = np.zeros(padded, dtype)
    taps[:length], taps[: padded - length : -1] = chirp.conj(), chirp[1:].conj()
    extended = ndarray._from_host(taps, device)
    if padded <= _LONGEST_ON_HOST:
        spectrum = ndarray._from_host(np.fft.fft(taps), device)
    else:
        spectrum = ndarray._empty((1, padded, 1), dtype, device)
        stockham.transform(spectrum, extended[None, :, None], padded, read_whole, Side(), Side(), 1)
    return ndarray._from_host(chirp, device), extended[:length], spectrum.reshape(-1)


def transform(out: ndarray, x: ndarray, length: int, read: Function, is_inverse: bool, scale: float) -> None:
    dtype = np.result_type(out.dtype, np.complex64)
    chirp, conjugate, spectrum = _weights(length, dtype, x.device)
    padded = len(spectrum)
    # The product is stored as its conjugate, so the second transform gives the conjugate of the convolution.
    product = x._sibling((out.shape[0], padded, out.shape[2]), dtype)
    stockham.transform(product, x, padded, read, Side(is_inverse, chirp), Side(True, spectrum), 1)
    stockham.transform(out, product, padded, read_whole, Side(), Side(not is_inverse, conjugate), scale / padded)
