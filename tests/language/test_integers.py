"""Bit casts, bit counts, the integer functions of `math`, `isclose`, and `pow` with a modulus."""

import itertools
import math
import random

import numpy as np
import pytest

import lapilli as lp
from support import mapped, once

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def samples(kind, count=24, seed=0):
    """The edges of an integer type, and numbers of every length."""
    info, rng = np.iinfo(kind), random.Random(seed)
    drawn = [rng.randint(info.min, info.max) >> rng.choice([0, rng.randrange(info.bits)]) for _ in range(count)]
    edges = [0, 1, 2, info.max, info.max - 1, info.min, info.min + 1, max(info.min, -1)]
    rng.shuffle(edges)
    return np.array(edges + drawn, kind)


@pytest.mark.parametrize("kind", INTEGERS)
def test_bits_are_counted_and_moved_within_the_operands_width(device, kind):
    @lp.kernel
    def measure(a, b, counts, moved):
        i = lp.global_id(0)
        x, y = kind(a[i]), kind(b[i])
        counts[i] = lp.clz(x), lp.ctz(x), x.bit_count(), x.bit_length(), np.bitwise_count(x)
        moved[i] = lp.bit_reverse(x), lp.mul_high(x, y)

    a, b, width = samples(kind), samples(kind, seed=1), np.iinfo(kind).bits
    counts, moved = np.zeros((a.size, 5), int), np.zeros((a.size, 2), kind)
    measure.forall(a.size)(a, b, counts, moved)
    for x, y, counted, (reverse, high) in zip(a.tolist(), b.tolist(), counts.tolist(), moved.tolist(), strict=True):
        bits = x % 2**width
        trailing = (bits & -bits).bit_length() - 1 if x else width
        assert counted == [width - bits.bit_length(), trailing, x.bit_count(), x.bit_length(), x.bit_count()]
        assert reverse % 2**width == sum((bits >> at & 1) << width - 1 - at for at in range(width))
        assert high == x * y >> width


def test_a_python_int_has_64_bits_and_yields_to_numpys_types(device, capsys):
    def show(n, word):
        print(lp.clz(n), lp.bit_reverse(n), lp.mul_high(n, 2**62), lp.mul_high(word, 0x8000_0000), True.bit_count())

    once(show, 12, np.uint32(0xFFFF_FFFF))
    assert capsys.readouterr().out == f"60 {3 << 60} 3 {0x7FFF_FFFF} 1\n"


def test_bitwise_count_of_arrays(device):
    def count(a, out):
        out[:] = np.bitwise_count(a)

    a, out = samples(np.int16), np.zeros(32, int)
    once(count, a, out)
    counted = np.bitwise_count(lp.array(a))
    assert counted.dtype == np.uint8
    assert out.tolist() == counted.tolist() == np.bitwise_count(a).tolist()


@pytest.mark.parametrize(
    "kinds",
    [
        (np.int8, np.uint8),
        (np.int16, np.uint16, np.float16),
        (np.int32, np.uint32, np.float32),
        (np.int64, np.uint64, np.float64, np.complex64),
    ],
)
def test_a_view_keeps_the_bits(device, kinds):
    first = kinds[0]

    @lp.kernel
    def convert(a, outs, back):
        i = lp.global_id(0)
        for out in outs:
            out[i] = first(a[i]).view(out.dtype)
            for other in outs:
                back[i] += out.dtype.type(out[i]).view(other.dtype).view(first) == a[i]

    a = samples(first)
    a = a[~np.any([np.isnan(a.view(kind)) for kind in kinds], axis=0)]
    outs, back = tuple(np.zeros(a.size, kind) for kind in kinds), np.zeros(a.size, int)
    convert.forall(a.size)(a, outs, back)
    assert all(out.tobytes() == a.tobytes() for out in outs)
    assert (back == len(kinds) ** 2).all()


def test_a_view_of_a_product_sees_it_rounded(device):
    a = np.float32([1.1, -0.0, np.inf, 3e-5])
    bits = mapped(lambda x: (x * x).view(np.uint32), a, dtype=np.uint32)
    assert bits.tolist() == (a * a).view(np.uint32).tolist()


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda a: a[0].view(np.float32), "int64 cannot be viewed as float32"),
        (lambda a: len(a).view(np.float64), "a Python int has no `view`"),
        (lambda a: lp.clz(a[0] / 2), "`clz` needs an integer, not float"),
        (lambda a: math.gcd(a[0], 2.0), "`math.gcd` needs an integer"),
        (lambda a: pow(2.0, a[0], 5), "`pow` needs an integer"),
        (lambda a: math.comb(a[0]), "does not take 1 arguments"),
    ],
)
def test_wrong_operands_are_refused(function, message):
    def apply(a):
        function(a)

    with pytest.raises(lp.CompileError, match=message):
        once(apply, np.ones(1, np.int32))


def agrees_with_python(function, cases, kind=np.int64):
    columns = [np.array(column, kind) for column in zip(*cases, strict=True)]
    assert mapped(function, *columns).tolist() == [function(*case) for case in cases]


@pytest.mark.parametrize("kind", [np.int64, np.uint64])
def test_divisors_and_roots(device, kind):
    a, b = samples(kind, 40).tolist(), samples(kind, 40, seed=1).tolist()
    small = [(x % 10**6 * 60, y % 10**6 * 36) for x, y in zip(a, b, strict=True)]
    agrees_with_python(math.gcd, [pair for pair in zip(a, b, strict=True) if math.gcd(*pair) < 2**63] + small, kind)
    agrees_with_python(lambda x, y: math.lcm(x, -4, y) + math.gcd() + math.lcm(), [(0, 0), (0, 5), *small], kind)
    near_squares = [max(math.isqrt(abs(x)) ** 2 - less, 0) for x in a for less in (0, 1)]
    agrees_with_python(math.isqrt, [(x,) for x in a + near_squares if x >= 0], kind)


def test_counting(device):
    pairs = [
        *itertools.product([0, 1, 5, 20, 66], [0, 1, 2, 5, 20, 33, 66]),
        (2**62, 1),
        (2**32, 2),
        (2**62, 2**62 - 1),
    ]
    agrees_with_python(math.comb, pairs)
    agrees_with_python(math.perm, [(n, k) for n, k in pairs if k < 99 and math.perm(n, k) < 2**63])
    agrees_with_python(lambda n: math.factorial(n) // 2 + math.perm(n), [(n,) for n in range(21)])


@pytest.mark.parametrize("kind", [np.int64, np.uint64])
def test_a_modular_power_is_exact(device, kind):
    triples = zip(*(samples(kind, 100, seed).tolist() for seed in range(3)), strict=True)
    cases = [(a, e if math.gcd(a, m) == 1 else e % 2**63, m) for a, e, m in triples if m]
    agrees_with_python(pow, [*cases, (0, 0, 1), (5, 0, 7), (2**63 - 2, 2**63 - 2, 2**63 - 1)], kind)


@pytest.mark.parametrize(
    "function, args, error, message",
    [
        (math.isqrt, (-1,), ValueError, "must be nonnegative"),
        (math.factorial, (-1,), ValueError, "negative values"),
        (math.comb, (-1, 2), ValueError, "n must be a non-negative"),
        (math.perm, (3, -2), ValueError, "k must be a non-negative"),
        (pow, (2, 3, 0), ValueError, "cannot be 0"),
        (pow, (2, -1, 4), ValueError, "not invertible"),
        (lambda a: math.isclose(a, 1, rel_tol=a), (-1,), ValueError, "must be non-negative"),
        (math.factorial, (21,), OverflowError, "more than 64 bits"),
        (math.factorial, (2**62,), OverflowError, "more than 64 bits"),
        (math.comb, (67, 33), OverflowError, "more than 64 bits"),
        (math.comb, (2**62, 2**61), OverflowError, "more than 64 bits"),
        (math.lcm, (2**62, 3), OverflowError, "more than 64 bits"),
        (math.gcd, (-(2**63), 0), OverflowError, "more than 64 bits"),
    ],
)
def test_errors(device, function, args, error, message):
    with pytest.raises(error, match=message):
        mapped(function, *(np.array([arg]) for arg in args))


def test_constants_are_exact_and_can_size_an_array(device, capsys):
    def show():
        print(math.factorial(25) % 1013, np.zeros(math.comb(5, 2)).size, math.isqrt(10**30))

    once(show)
    assert capsys.readouterr().out == f"{math.factorial(25) % 1013} 10 {10**15}\n"


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_isclose(device, kind):
    def answers(a, b):
        return math.isclose(a, b) + 2 * math.isclose(a, b, rel_tol=0.1) + 4 * math.isclose(a, b=b, abs_tol=0.5)

    values = kind([0, -0.0, 0.25, 1, 1 + 1e-10, 1.05, -1, 1e30, math.inf, -math.inf, math.nan]).tolist()
    agrees_with_python(answers, list(itertools.product(values, values)), kind)
