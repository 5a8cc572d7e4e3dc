import cmath
import itertools
import math
import operator
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lapilli as lp
from accuracy import CASES, on_device, worst_error
from support import mapped, run_script

PRECISIONS = [np.float32, np.float64]
SPECIAL = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -0.5,
    2.0,
    -2.0,
    3.0,
    -3.0,
    2.5,
    1e-30,
    1e30,
    -1e30,
    math.inf,
    -math.inf,
    math.nan,
]
EXACT = [math.fmod, math.remainder, math.copysign, math.nextafter, operator.mod, operator.floordiv, np.minimum, np.fmax]
UNARY = [np.floor, np.ceil, np.trunc, np.rint, np.sign, math.fabs, math.isnan, math.isinf, math.isfinite, np.signbit]


def simulated(function, *args):
    default = lp.get_device()
    lp.select_device("sim")
    try:
        return on_device(function, *args)
    finally:
        lp.select_device(default)


def assert_same_kind(got, expected, rtol):
    assert_allclose(got, expected, rtol=rtol, atol=np.finfo(got.dtype).smallest_normal)
    assert_array_equal(np.signbit(got[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("name", CASES)
def test_error_is_within_its_bound(compiled, name, dtype):
    assert worst_error(name, dtype, 1200) <= CASES[name].bound


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("name", CASES)
def test_special_values_agree_with_the_simulator(compiled, name, dtype):
    case = CASES[name]
    args = np.array(list(itertools.product(SPECIAL, repeat=len(case.ranges))), dtype).T
    assert_same_kind(on_device(case.function, *args), simulated(case.function, *args), 20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("function", EXACT + UNARY, ids=lambda function: function.__name__)
def test_exact_functions(compiled, function, dtype):
    values = SPECIAL + list(np.random.default_rng(1).normal(size=12) * 10.0 ** np.arange(-4, 20, 2))
    args = np.array(list(itertools.product(values, repeat=2 if function in EXACT else 1)), dtype).T
    assert_same_kind(on_device(function, *args), simulated(function, *args), 0)


@pytest.mark.usefixtures("device")
def test_results_that_are_exact_come_out_exact():
    base, exponent = np.array([[2.0, 3, 10, -2, 4, 9], [10, 5, 15, 3, -1.5, 0.5]])
    assert mapped(operator.pow, base, exponent).tolist() == [1024, 243, 1e15, -8, 0.125, 3]
    assert mapped(math.log10, 10.0 ** np.arange(-5, 23)).tolist() == list(range(-5, 23))
    assert mapped(math.log2, 2.0 ** np.arange(-5, 23)).tolist() == list(range(-5, 23))
    assert mapped(math.gamma, np.arange(1.0, 12)).tolist() == [math.factorial(n) for n in range(11)]


@pytest.mark.usefixtures("device")
def test_functions_with_other_shapes():
    def several(x):
        fraction, whole = math.modf(x)
        mantissa, exponent = math.frexp(x)
        rounded = math.floor(x) * 3 + math.ceil(x) + math.trunc(x)
        return (
            fraction + whole * 2 + math.ldexp(mantissa, exponent + 1) + rounded + math.log(abs(x), 3) + math.degrees(x)
        )

    x = np.array([2.75, -1e10, 1e-3])
    assert_allclose(mapped(several, x), [several(value) for value in x.tolist()], rtol=1e-14)
    assert mapped(lambda x: math.ldexp(x, -2000) + math.ldexp(x, 1030), np.array([2.0**-20])) == [2.0**1010]


@pytest.mark.usefixtures("device")
def test_math_keeps_float32():
    x = np.array([0.1], np.float32)
    assert mapped(lambda x: math.sqrt(x) * 3, x, dtype=np.float64) == np.sqrt(x) * np.float32(3)


@pytest.mark.parametrize("name", ["sqrt", "exp", "log", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh", "phase"])
def test_complex_functions(compiled, name):
    z = np.array([1 + 2j, -3 + 0.5j, -4, 0.001 - 1j, 1.001])
    assert_allclose(
        mapped(getattr(cmath, name), z), [getattr(cmath, name)(value) for value in z], rtol=1e-14, atol=1e-300
    )


def test_fastmath_uses_the_drivers_instructions():
    @lp.kernel(fastmath=True)
    def wave(x):
        v = x[lp.global_id(0)]
        x[lp.global_id(0)] = math.sin(v) * math.exp(-v) / math.sqrt(v) + v**1.5

    x = np.linspace(0.5, 3, 64, dtype=np.float32)
    expected = np.sin(x) * np.exp(-x) / np.sqrt(x) + x**1.5
    wave.forall(64)(x)
    assert_allclose(x, expected, rtol=1e-3)
    assert "lapilli.sin.f32" in wave.llvm_ir()


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize(
    "function",
    [
        *(np.sqrt, np.cbrt, np.log, np.log2, np.log10, np.log1p, np.expm1, np.sin, np.tan, np.arcsin, np.arctan),
        *(np.sinh, np.tanh, np.arcsinh, np.arctanh, np.ceil, np.floor, np.sign, np.radians),
        *(np.divide, np.hypot, np.arctan2, np.fmod, np.remainder, np.nextafter, np.maximum),
        lambda x: x**0.25,
        lambda x: 1e-3 / x,
        lambda x: np.exp(np.log(abs(x))),
        lambda x: np.exp2(np.log2(abs(x))),
    ],
)
def test_subnormal_arguments_and_results(compiled, function, dtype):
    info = np.finfo(dtype)
    tiny = np.array([1, 3, 48, -1000, 2**22 + 1, 2**23 - 1], dtype) * info.smallest_subnormal
    tiny = np.append(tiny, np.array([0.6, 0.9], dtype) * info.smallest_normal)
    args = [tiny, np.roll(tiny, 1)][: getattr(function, "nin", 1)]
    with np.errstate(all="ignore"):
        expected = function(*args)
    assert_allclose(mapped(function, *args), expected, rtol=info.eps * 2000, atol=info.smallest_subnormal)


def test_a_fused_product_is_never_reassociated(compiled):
    def chain(x, y):
        return ((x * 3.0 + 1e8) * 1.0 + y * 0.0) * 0.5 - 5e7 + ((y * 2.0 + 1e8) * 2.0 - 2e8)

    x = np.array([0.25, 0.5, 1.0], np.float32)
    assert mapped(chain, x, x).tolist() == [0, 0, 0]


def test_division_and_roots_are_rounded_correctly_without_the_drivers_help(tmp_path):
    source = """
        @lp.kernel
        def both(a, b):
            i = lp.global_id(0)
            a[i], b[i] = a[i] / b[i], np.sqrt(b[i])

        for kind, bits in [(np.float32, np.uint32), (np.float64, np.uint64)]:
            a, b = np.random.default_rng(0).integers(0, np.iinfo(bits).max, (2, 100_000), bits).view(kind)
            a[:9], b[:9] = np.repeat([0, np.inf, -1], 3), [-0.0, np.inf, 3] * 3
            with np.errstate(all="ignore"):
                expected = np.array([a / b, np.sqrt(b)])
            usable = ~(abs(np.array([a, b, *expected])) < np.finfo(kind).smallest_normal).any(0)
            both.forall(a.size)(a, b)
            usable |= f"keeps_subnormals_{kind.__name__}" in lp._native.measure_device(lp.get_device().index)
            np.testing.assert_array_equal(np.array([a, b])[:, usable], expected[:, usable])
            assert "define " + ("float" if kind is np.float32 else "double") in both.llvm_ir()
    """
    disabled = ",".join(f"exact_{name}_float{bits}" for name in ("divide", "sqrt") for bits in (32, 64))
    result = run_script(tmp_path, source, LAPILLI_DISABLE=disabled)
    assert result.returncode == 0, result.stderr


def test_the_coefficients_are_the_generators():
    generator = Path(__file__).parents[2] / "python" / "generate_coefficients.py"
    generated = subprocess.run([sys.executable, generator], capture_output=True, text=True, check=True).stdout
    assert generated == (Path(lp.__file__).parent / "_language" / "library" / "coefficients.py").read_text()


@pytest.mark.parametrize("divisor", [1.0, 3.0, 0.7, -2.5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_remainder_by_a_constant(compiled, divisor, dtype):
    x = np.tile(np.array([5.75, 7.1, 3, 1e5, -4, -0.3], dtype), 16)
    assert_array_equal(mapped(lambda v: np.fmod(v, divisor), x), np.fmod(x, divisor))
    assert_array_equal(mapped(lambda v: v % divisor, x), x % divisor)
    assert_array_equal(mapped(lambda v: v // divisor, x), x // divisor)
