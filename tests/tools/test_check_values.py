"""The checker's search for the first NaN, and for reads of `lp.empty` memory that nothing wrote."""

import math

import numpy as np
import pytest

import lapilli as lp
from support import define


def run(expression, x, y=1.0, dtype=np.float32, out=None):
    source = f"@lp.kernel\ndef kernel(a, out):\n    x, y = a[0], a[1]\n    out[0] = {expression}"
    result = lp.zeros(1, out or dtype)
    with lp.check(nan=True):
        define(source, math=math)["kernel"].forall(1)(lp.asarray(np.array([x, y], dtype)), result)
    return result.asnumpy()[0]


@pytest.mark.parametrize(
    ("expression", "x", "y", "message"),
    [
        ("x / y", 1, 0, "1.0 / 0.0 gives inf"),
        ("x * 2 - y", math.inf, math.inf, "inf - inf gives nan"),
        ("x / y", 0, 0, "0.0 / 0.0 gives nan"),
        ("x % y", 1, 0, "1.0 % 0.0 gives nan"),
        ("x * y + 1", 2.0**100, -(2.0**100), "1.2676506e+30 * -1.2676506e+30 gives -inf"),
        ("x - y", 3e38, -3e38, "3e+38 - -3e+38 gives inf"),
        ("1 + math.sqrt(x - y)", 1, 5, "sqrt(-4.0) gives nan"),
        ("np.log(x) * 0", 0, 0, "log(0.0) gives -inf"),
        ("1 / np.exp(x)", 100, 0, "exp(100.0) gives inf"),
        ("x**y", -1, 0.5, "pow(-1.0, 0.5) gives nan"),
        ("np.float16(x)", 70000, 0, "float16(70000.0) gives inf"),
        ("np.float32(np.float64(x) * 1e300)", 1, 0, "float32(1e+300) gives inf"),
        ("(np.array([x, y]) / y).sum()", 1, 0, "1.0 / 0.0 gives inf"),
    ],
)
def test_the_first_operation_is_named_with_its_operands(compiled, expression, x, y, message):
    with pytest.raises(FloatingPointError) as raised:
        run(expression, x, y)
    assert str(raised.value).splitlines()[0] == message and expression in str(raised.value)


@pytest.mark.parametrize(
    ("expression", "x", "expected"),
    [
        ("x * 2 + y", math.inf, math.inf),
        ("math.sqrt(x) + y", math.nan, math.nan),
        ("min(math.inf, x)", 3, 3),
        ("y / x if x else 0", 0, 0),
        ("np.tanh(x) + np.hypot(x, x) * 0 + np.logaddexp(-x, y) + math.erfc(x)", 1e30, 2),
        ("x != 0 and y / x > 1", 0, 0),
    ],
)
def test_what_makes_no_new_nan_passes(device, expression, x, expected):
    np.testing.assert_equal(run(expression, x), expected)


def test_helpers_complex_numbers_and_atomics_are_checked(compiled):
    @lp.device_func(inline_threshold=0)
    def ratio(a, b):
        return a / b

    @lp.kernel
    def kernel(x, total):
        lp.atomic.add(total, 0, abs(ratio(x[0], x[1])))

    for x, message in (
        (np.float32([1, 0]), r"1.0 / 0.0 gives inf\n.* in ratio"),
        (np.complex64([1, 0]), r"complex_divide\(1.0, 0.0, 0.0, 0.0\) gives"),
        (np.float32([3e38, 1]), r"3e\+38 \+ 3e\+38 gives inf"),
    ):
        with pytest.raises(FloatingPointError, match=message), lp.check(nan=True):
            kernel.forall(2)(x, np.zeros(1, np.float32))
        with lp.check():
            kernel.forall(2)(x, np.zeros(1, np.float32))


@lp.kernel
def gather(x, index, out):
    i = lp.global_id(0)
    out[i] = x[index[i]]


@lp.kernel
def scatter(x, index):
    x[index[lp.global_id(0)]] = 1


def read(x, *indices):
    with lp.check():
        gather.forall(len(indices))(x, np.array(indices), np.zeros(len(indices), x.dtype))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.complex128])
@pytest.mark.parametrize("usm_type", ["device", "shared"])
def test_checked_launches_track_each_element(compiled, dtype, usm_type):
    x, written = lp.empty(300, dtype, usm_type=usm_type), [0, 63, 64, 65, 200, 299]
    with lp.check():
        scatter.forall(len(written))(x, np.array(written))
    read(x, *written)
    read(x[::-1], 0, 99)
    for index in 1, 62, 66, 298:
        with pytest.raises(lp.RaceError, match=rf"(?s)`x\[{index}\]` in global memory is read, and nothing.*lp.empty"):
            read(x, 0, index)


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.fill(1),
        lambda x: x.__setitem__(slice(2, 6), np.ones(4)),
        lambda x: lp.copyto(x, lp.ones(8)),
        lambda x: lp.add(lp.ones(8), 1, out=x),
        lambda x: scatter.forall(1)(x, np.array([3])),
        lambda x: np.asarray(x).fill(1),
    ],
)
def test_any_way_of_writing_counts(compiled, write):
    x = lp.empty(8, usm_type="shared")
    write(x)
    read(x, 3)


def test_a_write_to_one_part_leaves_the_rest_unset(compiled):
    x = lp.empty_like(lp.zeros(8))
    x[:4] = 1
    read(x, 3)
    with pytest.raises(lp.RaceError, match=r"`x\[4\]`"):
        read(x, 4)


def test_a_kernel_may_read_what_it_wrote_but_not_update_what_is_unset(compiled):
    with lp.check():
        lp.kernel(lambda x: (x.fill(1), x.sum())[0]).forall(1)(lp.empty(4))
        with pytest.raises(lp.RaceError, match="nothing has written"):
            lp.kernel(lambda x: print(lp.atomic.add(x, 0, 1))).forall(1)(lp.empty(1, np.int32))
