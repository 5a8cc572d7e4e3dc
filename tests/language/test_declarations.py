"""Signatures in Numba's spellings, the code that they compile to, and Numba's options."""

import pickle

import numpy as np
import pytest

import lapilli as lp
from lapilli.types import float32, int8, int32, int64, void


def fill(a, x):
    a[lp.global_id(0)] = x


@pytest.mark.parametrize(
    "signature",
    ["void(int64[::1], int32)", " (i8[::1], i4)", "none(intp[::1], intc)", void(int64[::1], int32), (int64[::1], "i4")],
)
def test_each_spelling_declares_the_same(device, signature):
    kernel, a = lp.kernel(signature)(fill), lp.zeros(4, np.int64)
    assert list(kernel.overloads) == ["(int64[::1], int32)"]
    kernel.forall(4)(a, 7)
    assert a.tolist() == [7] * 4
    with pytest.raises(lp.CompileError, match=r"does not take \(int64\[:\], int\)"):
        kernel.forall(2)(a[::2], 7)


def test_the_layouts_of_array_types():
    assert [kind.layout for kind in (float32[:, :], float32[:, ::1], float32[::1, :], float32[::1])] == list("ACFC")
    assert lp.usm_ndarray(2, "F", lp.f4) == lp.DpnpNdArray(ndim=2, dtype=lp.float32, layout="F") == float32[::1, :]


@pytest.mark.parametrize(
    "signature, problem",
    [
        ("void(flaot32[:], int32)", "`flaot32` in"),
        ("void(float32[::2], int32)", "an array's type reads like"),
        ("void(float32[::1, ::1], int32)", "an array's type reads like"),
        ("void(float32[:], ", "is not a signature"),
        ("print('x')", "`print` in"),
        ("int32(float32[:], int32)", "a kernel returns nothing"),
        ("void(void, int32)", "is not a type for a signature"),
        (3, "expected a function, a signature"),
    ],
)
def test_a_bad_signature_is_refused(signature, problem):
    with pytest.raises(TypeError, match=problem):
        lp.kernel(signature)(fill)


def test_a_helper_returns_the_type_that_it_declares(device):
    @lp.device_func(["int8(int32, int32)", float32(float32, int32), "int32(float32[:], int32)"])
    def scaled(x, by=100):
        return (x[0] if getattr(x, "ndim", 0) else x) * by

    @lp.kernel("void(Item(1), float32[:], float64[:])")
    def use(item, a, out):
        out[0], out[1], out[2], out[3] = scaled(3), scaled(a[0], by=3), scaled(a, 3), int8(scaled(1) * 2)

    for kernel in (use, pickle.loads(pickle.dumps(use))):
        out = lp.zeros(4)
        lp.call_kernel(kernel, lp.Range(1), lp.array([1.5], float32), out)
        assert out.tolist() == [44, 4.5, 4, -56]
    assert (scaled(3), len(scaled.overloads)) == (300, 3)
    with pytest.raises(lp.CompileError, match="cannot be declared as int32"):
        lp.device_func("int32(int32)")(lambda a, b: a)


def test_a_mistake_in_a_helper_with_a_result_shows_only_its_own_line():
    with pytest.raises(lp.CompileError, match="no attribute `nothing`") as caught:
        lp.device_func("int32(int32)")(lambda x: x.nothing)
    assert str(caught.value).count("File") == 1
    with pytest.raises(lp.CompileError, match="does not return one number"):
        lp.device_func("int32(int32)")(lambda x: (x, x))


def test_a_helper_may_declare_an_array_as_its_result(device):
    row = lp.device_func([int64[:](int64[:, :], int64), "f4[:](f4[:, :], i8)"])(lambda a, i: a[i])
    a = lp.zeros((2, 2), int64)
    lp.kernel(lambda a: row(a, 1).fill(3))[1, 1](a)
    assert a.tolist() == [[0, 0], [3, 3]]


def test_each_overload_has_its_code(compiled):
    kernel = lp.kernel(fill)
    assert kernel.overloads == {}
    for dtype in (np.float32, np.float64, np.float32):
        kernel.forall(2)(lp.zeros(2, dtype), dtype(1))
    single, double = kernel.overloads.values()
    assert ("float64" in single.capabilities, "float64" in double.capabilities) == (False, True)
    ahead = kernel.compile((float32[::1], float32))
    assert ahead.spirv[:4] == (0x07230203).to_bytes(4, "little")
    assert "store" in ahead.llvm_ir
    assert len(kernel.overloads) == 2


def divide(a, b, out):
    out[0] = a[0] / b[0]
    out[1], out[2] = divmod(a[0], b[0])


@pytest.mark.parametrize("dtype", [np.int32, np.uint64, np.float32])
def test_the_error_model_says_what_a_division_by_zero_does(device, dtype):
    a, zero, out = lp.array([7], dtype), lp.zeros(1, dtype), lp.ones(3, np.float32)
    lp.kernel(divide, error_model="numpy")[1, 1](a, zero, out)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out.asnumpy(), [np.inf, *divmod(dtype(7), dtype(0))])
    strict = lp.kernel(divide, error_model="python")
    strict[1, 1](a, zero + 2, out)
    assert out.tolist() == [3.5, 3, 1]
    with pytest.raises(ZeroDivisionError):
        strict[1, 1](a, zero, out)
        lp.synchronize()


def test_a_helper_has_its_own_error_model_or_its_callers(device):
    @lp.device_func(error_model="numpy")
    def lenient(a, b):
        return inherits(a, b) + a % b + min(a / b, 2.0)

    def inherits(a, b):
        return a // b

    @lp.kernel(error_model="python")
    def both(out, zero, again):
        out[0] = lenient(5, zero)
        out[1:] = out[1:] / zero
        if again:
            out[0] = inherits(5.0, zero)

    out = lp.ones(2)
    both[1, 1](out, 0, False)
    assert out.tolist() == [2, np.inf]
    with pytest.raises(ZeroDivisionError):
        both[1, 1](out, 0, True)
        lp.synchronize()


@pytest.mark.parametrize("decorator", [lp.kernel, lp.jit, lp.device_func, lp.vectorize, lp.dpjit])
def test_an_option_is_refused_only_if_it_would_change_a_result(decorator):
    assert decorator(cache=True, narrow=False, narrow_math=True, release_gil=False)(fill).__name__ == "fill"
    for narrow in (True, "ints", "floats"):
        with pytest.raises(ValueError, match="use int32 and float32 arrays"):
            decorator(narrow=narrow)
    with pytest.raises(ValueError, match='"numpy" or "python"'):
        decorator(error_model="c")
