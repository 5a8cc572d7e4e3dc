"""`@guvectorize`, and the `reduce` of a `@vectorize` function."""

import functools
import pickle

import numpy as np
import pytest

import lapilli as lp

RNG = np.random.default_rng(0)


@lp.guvectorize(["void(int32[:, :], int32[:], int32[:])", "void(f8[:, :], f8[:], f8[:])"], "(m,n),(n)->(m)")
def matvec(matrix, vector, out):
    for row in range(len(out)):
        out[row] = (matrix[row] * vector).sum()


@lp.guvectorize("(n),()->(n),()")
def shifted(x, by, out, last):
    for k in range(len(x)):
        out[k] = x[k - 1] + by
    last[0] = out[-1]


@pytest.mark.parametrize("loops", [((), ()), ((4,), ()), ((2, 1), (3,)), ((0,), ()), ((2, 1, 2, 1), (2, 1, 2))])
@pytest.mark.parametrize("dtype", [np.int16, np.float64])
def test_the_loop_axes_broadcast(device, loops, dtype):
    matrix, vector = (RNG.integers(-9, 9, shape).astype(dtype) for shape in (loops[0] + (2, 3), loops[1] + (3,)))
    wanted = (matrix @ vector[..., None])[..., 0].astype(np.result_type(dtype, np.int32))
    np.testing.assert_array_equal(matvec(matrix, vector), wanted, strict=True)
    result = matvec(lp.asarray(matrix), vector)
    assert isinstance(result, lp.DeviceArray)
    np.testing.assert_array_equal(result.asnumpy(), wanted, strict=True)


def test_outputs_may_be_strided_on_the_host_or_overlap_an_input(device):
    host = np.arange(6, dtype=np.float32).reshape(2, 3)
    x, lasts = lp.asarray(host), np.zeros(4, np.float32)
    for function, by in ((shifted, 0.5), (pickle.loads(pickle.dumps(shifted)), np.float32([1, 2]))):
        host = np.roll(host, 1, 1) + np.reshape(by, (-1, 1))
        assert function(x, by, out=(x, lasts[::2]))[0] is x
        assert (x.tolist(), lasts.tolist()) == (host.tolist(), [host[0, -1], 0, host[1, -1], 0])


def test_an_operand_with_no_axes_may_be_declared_as_an_array(device):
    @lp.guvectorize(["void(int64[:], int64[:], int64[:])"], "(2),()->()", target="vulkan")
    def weighted(pair, weight, out):
        out[0] = pair[0] + weight[0] * pair[1]

    assert weighted([1, 2], 10) == 21
    assert weighted([1, 2], [0, 1], device=device).tolist() == [1, 3]
    with pytest.raises(ValueError, match="dimension 2 of `weighted` is 2, but 3"):
        weighted([1, 2, 3], 1)


@pytest.mark.parametrize(
    "mistake, error, problem",
    [
        (lambda: matvec(np.ones((2, 3)), np.ones(4)), ValueError, "dimension n of `matvec` is 3, but 4"),
        (lambda: matvec(np.ones(3), np.ones(3)), ValueError, "needs at least 2 dimensions"),
        (lambda: matvec(np.ones((4, 2, 3)), np.ones(3), np.ones(2)), ValueError, "output 0 has shape"),
        (lambda: matvec(np.ones((2, 3)), np.ones(3), np.ones(2, int)), TypeError, "cannot be int64"),
        (lambda: matvec(np.ones((2, 3), complex), np.ones(3)), TypeError, "does not take"),
        (lambda: matvec(np.ones(3)), TypeError, "takes 2 inputs"),
        (lambda: shifted(np.ones(3), 1), TypeError, "outputs must be passed"),
        (lambda: lp.guvectorize("(n)->(n)")(lambda a: None), TypeError, "but the layout"),
        (lambda: lp.guvectorize("n->n")(lambda a, b: None), ValueError, "a layout reads like"),
        (lambda: lp.guvectorize(["void(f4[:], f4)"], "(n)->()")(lambda a, b: None), TypeError, "does not suit"),
    ],
)
def test_a_mistake_is_named(mistake, error, problem):
    with pytest.raises(error, match=problem):
        mistake()


@lp.vectorize(["int32(int32, int32)", "float32(float32, float32)"], identity=0)
def plus(a, b):
    return a + b


@lp.vectorize(identity="reorderable")
def last_odd(a, b):
    return b if b % 2 else a


@lp.vectorize
def horner(total, digit):
    return (total * 3 - digit) % 1009


@pytest.mark.parametrize("length", [1, 16, 17, 4100])
def test_a_reduction_gives_what_a_loop_from_the_left_would(device, length):
    x = RNG.integers(0, 100, length, np.int16)
    for function in (plus, last_odd, horner):
        assert function.reduce(x) == functools.reduce(function.pyfunc, x.tolist())


def test_a_reduction_takes_any_axis(device):
    x = RNG.integers(0, 9, (2, 18, 3)).astype(np.float32)
    for axis, keepdims in [(0, False), (1, True), (-1, False), (None, False), (None, True)]:
        result = plus.reduce(lp.asarray(x)[:, ::-1], axis, keepdims=keepdims)
        np.testing.assert_array_equal(result.asnumpy(), x[:, ::-1].sum(axis, keepdims=keepdims), strict=True)


def test_a_reduction_widens_to_what_the_function_returns(device):
    assert lp.vectorize(lambda a, b: (a + b) / 2).reduce([1, 2, 4]) == 2.75
    with pytest.raises(TypeError, match="must return the type of its operands"):
        lp.vectorize(lambda a, b: a < b).reduce([1, 2, 4])


def test_only_a_function_with_an_identity_reduces_nothing(device):
    assert plus.reduce(np.zeros((0, 2), np.int32)).tolist() == [0, 0]
    with pytest.raises(ValueError, match="has no identity"):
        last_odd.reduce(np.zeros(0, int))
    with pytest.raises(TypeError, match="two arguments"):
        lp.erf.reduce([1.0])


def test_a_ufunc_runs_on_the_device_that_it_is_given():
    out = lp.zeros(2, np.float32, device="cpu")
    assert plus(np.float32([1, 2]), 1, out=out).tolist() == [2, 3]
    assert plus(1, np.int32([1, 2]), device="sim").tolist() == [2, 3]
    with pytest.raises(ValueError, match="on both"):
        plus(out, 1, device="sim")
