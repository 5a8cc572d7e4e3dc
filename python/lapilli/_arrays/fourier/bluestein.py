"""Fourier transforms of any length, as convolutions with a chirp, which transforms of a power of two carry out."""

import functools
from typing import Any

import numpy as np

from ..._jit.decorators import essential
from ..._jit.devices import Device
from ..._language.work_item import global_id
from ..._native import Range, call_kernel
from ..array import ndarray
from ..expression import Function
from . import stockham


@functools.lru_cache(4)
def _chirp(length: int, dtype: np.dtype[Any], device: Device) -> tuple[ndarray, ndarray]:
    """The chirp, and the spectrum of its conjugate, which is extended to negative places. Both lie along a middle axis."""
    padded, steps = 1 << max(1, (2 * length - 2).bit_length()), np.arange(length, dtype=np.uint64)
    # The phase is reduced in integers, so that a long chirp stays accurate.
    chirp = np.exp(steps * steps % np.uint64(2 * length) * (-1j * np.pi / length)).astype(dtype)
    taps = np.zeros(padded, dtype)
    taps[:length], taps[: padded - length : -1] = chirp.conj(), chirp[1:].conj()
    spectrum = ndarray._empty((1, padded, 1), dtype, device)
    stockham.transform(
        spectrum, ndarray._from_host(taps.reshape(1, -1, 1), device), padded, stockham.read_whole, False, 1
    )
    return ndarray._from_host(chirp, device), spectrum


@essential
def _modulate(out: Any, x: Any, read: Any, chirp: Any, conjugates: bool) -> None:
    a, n, i = global_id(2), global_id(1), global_id(0)
    z = out.dtype.type(read(x, a, n, i, len(chirp)))
    out[a, n, i] = (np.conj(z) if conjugates else z) * chirp[n]


def transform(out: ndarray, x: ndarray, length: int, read: Function, is_inverse: bool, scale: float) -> None:
    """As `stockham.transform`."""
    (outer, kept, inner), dtype = out.shape, np.result_type(out.dtype, np.complex64)
    chirp, spectrum = _chirp(length, dtype, x.device)
    padded = spectrum.shape[1]
    signal, product = (x._sibling((outer, extent, inner), dtype) for extent in (length, padded))
    call_kernel(_modulate, Range(*signal.shape), signal, x, read, chirp, is_inverse)
    stockham.transform(product, signal, padded, stockham.read_padded, False, 1)
    product *= spectrum
    signal = signal[:, :kept]
    stockham.transform(signal, product, padded, stockham.read_whole, True, scale / padded)
    signal *= chirp[:kept, None]
    out[...] = signal.real if out.dtype != dtype else signal.conj() if is_inverse else signal
