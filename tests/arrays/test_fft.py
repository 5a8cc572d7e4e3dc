"""Fourier transforms, against NumPy's in double precision."""

import numpy as np
import pytest

import lapilli as lp
from random_arrays import Source, agree, assert_same


def check(name, shape, dtype, **options):
    source = Source(shape)
    host, a = source.pair(shape, dtype, is_tame=True)
    got, function = getattr(lp.fft, name)(a, **options).asnumpy(), getattr(np.fft, name)
    exact = function(host.astype(np.result_type(host, float)), **options)
    assert (got.shape, got.dtype) == (exact.shape, function(host, **options).dtype)
    assert np.linalg.norm(got - exact) <= 6 * np.finfo(got.dtype).eps * np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "options"),
    [
        ("fft", (300, 2), "c8", {}),
        ("ifft", (3, 512), "c16", {"norm": "ortho"}),
        ("fft", (2, 1 << 14), "c8", {}),
        ("ifft", (2, 32, 5), "c8", {"axis": 1, "norm": "forward"}),
        ("rfft", (3, 50), "f4", {"n": 64}),
        ("irfft", (3, 20), "c8", {"n": 16}),
        ("ifft", (5, 7), "c8", {}),
    ],
)
def test_each_kind_of_pass(device, name, shape, dtype, options):
    check(name, shape, dtype, **options)


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "options"),
    [
        ("fft", (1 << 21,), "c8", {}),
        ("fft2", (2048, 4), "c8", {}),
        ("fft", (2, 1000), "f4", {}),
        ("irfft", (1500, 2), "c8", {"axis": 0}),
        ("fft", (1,), "i2", {}),
        ("fft", (0, 4), "c8", {}),
        ("fft", (3, 0), "c8", {"n": 4}),
        ("rfftn", (3, 4, 5), "f4", {}),
        ("irfftn", (4, 3), "c8", {"s": (-1, 5), "axes": (0, 1)}),
        ("hfft", (4, 3), "c8", {"norm": "forward"}),
        ("ihfft", (4, 3), "f2", {"axis": 0}),
    ],
)
def test_shapes_and_lengths(cpu, name, shape, dtype, options):
    check(name, shape, dtype, **options)


def test_numpys_names_reach_the_device_and_out_may_be_the_operand(device):
    a = lp.asarray([[1, 2], [3, 4j]], "c8")
    expected = np.fft.fft(a.asnumpy())
    assert np.fft.fft(a, out=a) is a
    assert_same(a, expected)


def test_frequencies_shifts_and_errors(device):
    a = Source(0).pair((4, 5), "f4")
    for operation in (
        lambda xp, x: xp.fft.fftshift(x),
        lambda xp, x: xp.fft.ifftshift(x, -1),
        lambda xp, x: xp.fft.fftfreq(5, 0.1),
        lambda xp, x: xp.fft.rfftfreq(6),
        lambda xp, x: xp.fft.fft(x, 0),
        lambda xp, x: xp.fft.fft(x, norm="unit"),
        lambda xp, x: xp.fft.fft(x, axis=2),
        lambda xp, x: xp.fft.rfft(x * 1j),
        lambda xp, x: xp.fft.fftn(x, (2,), (0, 1)),
    ):
        agree(operation, a)
