"""What numbers mean in a kernel, on a device and in the simulator."""

import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lapilli as lp
from support import define, mapped, once

pytestmark = pytest.mark.usefixtures("device")

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
DTYPES = [np.bool_, *INTEGERS, np.float16, np.float32, np.float64, np.complex64, np.complex128]


def test_division_rounds_down():
    a, b = np.array([-7, 7, -7, 7, 0, -(2**63), -8]), np.array([2, -2, -2, 2, -3, 3, 2])
    assert_array_equal(mapped(operator.floordiv, a, b), a // b)
    assert_array_equal(mapped(operator.mod, a, b), a % b)
    assert_array_equal(mapped(lambda x: x // 4 * 100 + x % 3, a[:5]), a[:5] // 4 * 100 + a[:5] % 3)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_signed_elements_read_as_int64(dtype):
    assert mapped(lambda x: x * x, np.array([100000], dtype), dtype=np.int64) == [10000000000]


def test_small_unsigned_elements_read_as_python_ints():
    r, g, b = (np.array([value], np.uint8) for value in (1, 2, 3))
    assert mapped(lambda r, g, b: (r << 16) | (g << 8) | b, r, g, b, dtype=np.int64) == [66051]


def test_int32_minus_uint32():
    assert mapped(operator.sub, np.array([3], np.int32), np.array([5], np.uint32), dtype=np.int64) == [-2]


def test_wide_unsigned_elements_wrap():
    x = np.array([1, 0xDEADBEEF, 2**32 - 1], np.uint32)
    assert_array_equal(mapped(lambda h: (h ^ h >> 16) * 0x85EBCA6B, x, dtype=np.int64), (x ^ x >> 16) * 0x85EBCA6B)
    y = x.astype(np.uint64)
    assert_array_equal(mapped(lambda h: h * 0x9E3779B97F4A7C15 >> 7, y), y * 0x9E3779B97F4A7C15 >> 7)


def test_python_ints_wrap_at_64_bits():
    out = np.zeros(2, np.int64)

    def square(out, n):
        out[0], out[1] = n * n, n << 64

    once(square, out, 2**32 + 1)
    assert out.tolist() == [2**33 + 1, 0]


def test_a_python_float_takes_the_precision_that_it_meets():
    nine, tenth = np.array([9], np.float32), np.array([0.1], np.float32)
    assert mapped(lambda x: x * 0.1, nine, dtype=np.float64) == [np.float32(0.90000004)]
    assert mapped(lambda x: x == 0.1, tenth, dtype=bool) == [True]
    assert mapped(lambda i: i * 0.1, np.array([3]), dtype=np.float64) == [3 * 0.1]


def test_an_integer_takes_the_precision_of_the_float_it_meets():
    result = mapped(operator.add, np.array([2**24 + 1]), np.zeros(1, np.float32), dtype=np.float64)
    assert result == [2**24]


def test_a_variable_takes_the_promoted_type_of_its_paths():
    def total(out, x):
        s = 0.1
        for i in range(x.size):
            s += x[i]
        out[0] = s
        t = 0.1 if x[0] > 0 else x[0]
        out[1] = t

    out, x = np.zeros(2), np.array([1e-4, 3e-4], np.float32)
    once(total, out, x)
    assert out.tolist() == [np.float32(0.1) + x[0] + x[1], np.float32(0.1)]


def test_float_division_by_zero_is_not_an_error():
    result = mapped(lambda x: float(x) / 0.0, np.array([1.0, -1.0, 0.0]))
    assert_array_equal(result, [np.inf, -np.inf, np.nan])


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_an_element_and_an_argument(dtype):
    def copy(out, source, scalar):
        out[0], out[1] = source[1], scalar

    kind = np.dtype(dtype).kind
    values = {"b": [False, True], "f": [0, -1.5], "c": [0, 1.5 - 2j]}.get(kind) or [0, np.iinfo(dtype).max]
    source, out = np.array(values, dtype), np.zeros(2, dtype)
    once(copy, out, source, source[1])
    assert_array_equal(out, source[[1, 1]])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_stores_and_casts_wrap(dtype):
    x = np.array([-1, 300, 70000, -(2**40) - 5, 2**62 + 12345])
    assert_array_equal(mapped(lambda v: v, x, dtype=dtype), x.astype(dtype))
    assert_array_equal(mapped(lambda v: dtype(v), x), x.astype(dtype).astype(np.int64))
    assert_array_equal(mapped(lambda v: v, np.array([-3.9, 200.9]), dtype=dtype), np.array([-3, 200]).astype(dtype))


def test_casts_by_every_spelling():
    def cast(out, x, like):
        v = x[0]
        out[0], out[1], out[2], out[3] = int(v), float(int(v)) / 2, bool(v), np.float32(v)
        out[4], out[5] = lp.int32(v * 1e10), like.dtype.type(v)

    out = np.zeros(6)
    once(cast, out, np.array([-3.7]), np.zeros(1, np.int8))
    assert out.tolist() == [-3, -1.5, 1, np.float32(-3.7), np.int64(-3.7 * 1e10).astype(np.int32), -3]


@pytest.mark.parametrize(("value", "error"), [(np.nan, ValueError), (np.inf, OverflowError)])
def test_int_of_a_special_value_raises(value, error):
    with pytest.raises(error, match="cannot convert float"):
        mapped(int, np.array([value]), dtype=np.int64)


def test_float16_is_storage():
    halves = np.arange(0, 1 << 16, 61, dtype=np.uint16).view(np.float16)
    assert_array_equal(mapped(lambda x: x, halves, dtype=np.float32), halves.astype(np.float32))
    wide = np.concatenate([np.geomspace(1e-9, 1e5, 500), [-2049, 2051, 65519.99, 65520, 2.0**-25, np.nan, -np.inf]])
    for source in (wide, wide.astype(np.float32)):
        with np.errstate(over="ignore"):
            assert_array_equal(mapped(lambda x: x, source, dtype=np.float16), source.astype(np.float16))
    assert mapped(lambda x: x + 0.25, np.array([2048], np.float16), dtype=np.float32) == [2048.25]


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_arithmetic(dtype):
    def mix(a, b):
        return (a * b - a / b + 2) * 1j + a.conjugate() ** 2 + abs(b) + a.real * b.imag + np.exp(a) + np.sqrt(b)

    a, b = np.array([1 + 2j, -0.5j, 3], dtype), np.array([2 - 1j, -4 + 0.25j, 1j], dtype)
    assert_allclose(mapped(mix, a, b), mix(a, b), rtol=20 * np.finfo(dtype).eps)


def test_shifts_past_the_width():
    x, count = np.array([-5, 5, 5, -5]), np.array([64, 70, 63, 3])
    assert_array_equal(mapped(operator.rshift, x, count), x >> count)
    assert_array_equal(mapped(operator.lshift, x, count), x << count)


def test_uint64_compares_with_a_signed_integer_by_value():
    big, small = np.array([2**63, 0, 5], np.uint64), np.array([1, -1, 5])
    assert mapped(operator.gt, big, small, dtype=bool).tolist() == [True, True, False]


def test_a_python_int_must_fit_the_numpy_type_it_meets():
    def add(x, n):
        x[0] += n

    with pytest.raises(OverflowError, match="-1 out of bounds for uint32"):
        once(add, np.zeros(1, np.uint32), -1)


def test_builtins():
    def apply(out, x, n):
        q, r = divmod(n[0], 4)
        out[0], out[1], out[2], out[3] = q, r, round(x[0]), round(x[1])
        out[4], out[5], out[6] = min(x[0], n[0], 1), max(x[0], x[1]), abs(n[0])
        out[7], out[8], out[9] = round(x[2], 2), pow(n[0], 3), n[0] ** n[1]

    out = np.zeros(10)
    once(apply, out, np.array([2.5, -3.5, 1.23456]), np.array([-7, 5]))
    assert out.tolist() == [-2, 1, 2, -4, -7, 2.5, 7, 1.23, -343, -16807]


def test_no_fusion_when_asked():
    a = np.float32(1 + 2.0**-12) * np.ones(1, np.float32)
    assert mapped(lambda x, y: x * x + y, a, -(a * a), fma=False) == [0]


def test_nothing_is_reassociated_and_special_values_are_kept():
    big, one = np.array([1e8], np.float32), np.ones(1, np.float32)
    assert mapped(lambda x, y: (x + y) - x, big, one) == [0]
    special = np.array([np.inf, np.nan, -1.0], np.float32)
    products = mapped(lambda x: x * 0.0, special)
    assert np.isnan(products[:2]).all() and np.signbit(products[2])
    assert mapped(lambda x: x - x != 0, special, dtype=bool).tolist() == [True, True, False]
    assert not np.signbit(mapped(lambda x: x + 0.0, np.array([-0.0], np.float32)))
    assert np.signbit(mapped(lambda x: -x, np.array([0.0], np.float32)))


def test_an_array_with_no_axes_serves_as_a_number(device, capsys):
    def use(out, count, square):
        for i in range(count):
            out[i] = math.sqrt(square) if count else 0
        out[count] = max(count, 1) + round(square) + int(count) + (1, 2, 3)[count]
        lp.atomic.add(out, count, square)
        out[count + 1 :][:count] = float("-inf")
        print(count, f"{square:.1f}")

    out = lp.zeros(6, np.float32)
    once(use, out, lp.ones(2, np.int8).sum(), lp.full(3, 3, np.float32).sum())
    assert out.tolist() == [3, 3, 25, -math.inf, -math.inf, 0] and capsys.readouterr().out == "2 9.0\n"


@pytest.mark.parametrize("kept", "xy")
@pytest.mark.parametrize("choice", ["x & M | y & ~M", "y & ~M | x & M", "x ^ (x ^ y) & M", "(x & M) + (y & ~M)"])
@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.uint64])
def test_a_choice_of_bits_under_a_condition(dtype, choice, kept):
    """LLVM gets this wrong for AVX-512, in the CPU's code and inside lavapipe."""
    x, y, c = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (3, 256), dtype)
    names = define(
        f"def chosen(x, y): return {choice}\n"
        f"def first(x, y, c): return chosen(x, y) if c else {kept}\n"
        f"def second(x, y, c): return {kept} if c else chosen(x, y)\n",
        M=dtype(0x5C),
    )
    for function in (names["first"], names["second"]):
        expected = np.array([function(*values) for values in zip(x, y, c & 1, strict=True)])
        assert_array_equal(mapped(function, x, y, c & 1), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("formula", ["x + Z", "x - Z", "Z - x", "x * Z"])
@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_arithmetic_with_a_constant_zero_gives_the_right_sign(compiled, dtype, formula, zero):
    function, x = define(f"def f(x): return {formula}", Z=dtype(zero))["f"], np.array([0.0, -0.0, 1, -1], dtype)
    assert mapped(function, x).tobytes() == function(x).tobytes()


def test_a_product_with_a_zero_that_only_the_driver_knows(compiled):
    @lp.kernel
    def scale(y):
        y[lp.global_id(0)] *= np.float32(lp.local_id(0))

    y = lp.asarray(np.array([-1, np.inf], np.float32))
    scale[2, 1](y)
    assert str(y.tolist()) == "[-0.0, nan]"


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
@pytest.mark.parametrize(
    "body",
    [
        "return x << 31",
        "return max(x, -200) * 2**31",
        "return (x << 7) << 24",
        "for _ in range(31): x *= 2\n    return x",
        "for k in range(30, 32): y = x << k\n    return y",
        "p = 1 << 29\n    for _ in range(3): y, p = x * p, p * 2\n    return y",
    ],
)
def test_a_narrow_integer_times_2_to_the_31(compiled, dtype, body):
    """NVIDIA's driver negates this product if it sees the sign extension."""
    x = np.array([1, -1, 127, -128], dtype)
    assert_array_equal(mapped(define(f"def f(x):\n    {body}\n")["f"], x, dtype=np.int64), x.astype(np.int64) << 31)


def test_subtracting_a_64_bit_zero_without_optimisation(compiled):
    @lp.kernel(debug=True)
    def subtract(rows):
        rows[lp.global_id(0), :2] -= lp.PrivateArray((2,), np.int64, fill_zeros=True)

    rows = lp.ones((64, 4), np.int64)
    subtract.forall(64)(rows)
    assert (rows == 1).all()


@pytest.mark.parametrize("power", [3, 5])
def test_the_low_bits_of_an_odd_power(compiled, power):
    """NVIDIA's driver gets these wrong in a kernel that also divides."""
    function = define(f"def f(x, y): return x // y + 10 * (x**{power} % 4)")["f"]
    x, y = np.arange(-8, 8), np.full(16, 3)
    assert_array_equal(mapped(function, x, y), function(x, y))
