"""Views, records and array expressions in a kernel, on a device and in the simulator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lapilli as lp
from support import define, mapped, once

pytestmark = pytest.mark.usefixtures("device")


def agrees_with_numpy(function, *args):
    """Runs a function both as a kernel and as the plain Python that it is."""
    expected = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
    function(*expected)
    once(function, *args)
    for got, wanted in zip(args, expected, strict=True):
        assert_array_equal(got, wanted)


def test_negative_indices():
    @lp.kernel
    def last_column(item, m, out):
        i = item.get_id(0)
        out[i] = m[i, -1]

    out = np.zeros(2, int)
    lp.call_kernel(last_column, lp.Range(2), np.array([[1, 2], [3, 4]]), out)
    assert out.tolist() == [2, 4]


def test_a_transposed_argument():
    def corner(out, m):
        out[0] = m[0, 1]

    for place in (np.asarray, lp.asarray):
        out = np.zeros(1, int)
        once(corner, out, place([[1, 2], [3, 4]]).T)
        assert out == [3]


def test_one_array_as_two_arguments():
    def both(p, q):
        p[0] = 5
        q[1] = p[0] + q[0]

    for array in (np.zeros(2, int), lp.zeros(2, int)):
        once(both, array, array)
        assert array.tolist() == [5, 10]


def test_numpy_arguments_that_overlap_still_do():
    def shift(early, late):
        for i in range(late.size):
            late[i] = early[i] + 1

    x = np.zeros(6, np.int32)
    once(shift, x[:-1], x[1:])
    assert x.tolist() == [0, 1, 2, 3, 4, 5]


def test_forall_runs_exactly_its_extent():
    @lp.kernel
    def mark(d):
        d[lp.global_id(0)] = 1

    d = lp.zeros(300, np.int32)
    mark.forall(4)(d[:4])
    assert d.asnumpy().nonzero()[0].tolist() == [0, 1, 2, 3]


def strange_arrays():
    base = np.arange(48, dtype=np.float64).reshape(6, 8)
    unaligned = np.zeros(48 * 8 + 1, np.uint8)[1:].view(np.float64).reshape(6, 8)
    unaligned[...] = base
    return [
        base[::-2, 1::3],
        np.asfortranarray(base),
        base.astype(">f8"),
        unaligned,
        base[:0],
        np.broadcast_to(base[0], (3, 8)),
    ]


@pytest.mark.parametrize("source", strange_arrays())
def test_any_numpy_layout_goes_in_and_comes_back(source):
    @lp.kernel
    def double(item, out, a):
        i, j = item.get_id(0), item.get_id(1)
        out[i, j] = 2 * a[i, j]

    whole = np.full((source.shape[0], 2 * source.shape[1]), -1.0)
    lp.call_kernel(double, lp.Range(*source.shape), whole[:, ::-2], source)
    assert_array_equal(whole[:, ::-2], 2 * source)
    assert (whole[:, ::2] == -1).all()


def test_zero_dimensional_arrays():
    def bump(x, y):
        x[()] += y[()]
        x[...] = x * 2

    agrees_with_numpy(bump, np.array(3.0), np.array(4.0))


@pytest.mark.parametrize(
    "view",
    [
        "a[1]",
        "a[1][2:]",
        "a[:, n]",
        "a[..., ::-1]",
        "a.T[n]",
        "a[n:, -3::-2]",
        "a[(n, slice(None, None, n))]",
        "a[None, :n]",
        "a[9:]",
    ],
)
def test_views_are_read_and_written_through(view):
    source = f"""
        def function(a, n, facts):
            v = {view}
            facts[0], facts[1], facts[2], facts[3], facts[4] = v.size, v.ndim, len(v), v.shape[-1], v.sum()
            for k in range(v.size):
                v.flat[k] = -k
    """
    agrees_with_numpy(define(source)["function"], np.arange(20).reshape(4, 5), 2, np.zeros(5, int))


def test_views_pass_through_functions_and_branches():
    def longer(a, b):
        return a if a.size > b.size else b

    def function(x, y):
        target, last = longer(x[1:], y), x[::-1]
        for _ in range(3):
            target, last = last, target
            target[0] += 10

    agrees_with_numpy(function, np.arange(5), np.arange(3))


def test_iteration():
    def function(out, m, v):
        for row in m:
            for value in row:
                out[0] = out[0] * 2 + value
        for i, (x, y) in enumerate(zip(v, reversed(m[0])), 1):  # noqa: B905
            out[i] = x * y
        for value in m.T.flat:
            out[4] = out[4] * 2 + value
        first, *_, last = m[1, 0], 2, 3, m[1, 2]
        a, b, c = m[0]
        out[5] = first + last + a * b * c

    agrees_with_numpy(function, np.zeros(6, int), np.arange(1, 7).reshape(2, 3), np.arange(4, 9))


@pytest.mark.parametrize("align", [False, True])
def test_records(align):
    inner = np.dtype([("w", "f8"), ("flag", "?")], align=align)
    particle = np.dtype([("tag", "u1"), ("x", "f4"), ("n", "i8"), ("v", "f4", 3), ("more", inner)], align=align)

    @lp.kernel
    def step(item, p):
        i = item.get_id(0)
        one = p[i]
        one.x += one.v[2] * p[i]["tag"]
        p[i]["n"] = -p["n"][i] - 2**40
        one.v[:2] = i
        one.more.w, one.more.flag = one.x / 2, i > 0

    p = np.zeros(3, particle)
    p["tag"], p["n"], p["v"] = [1, 2, 255], [5, 6, 7], 0.5
    lp.call_kernel(step, lp.Range(3), p)
    assert p["x"].tolist() == [0.5, 1, 127.5] and p["n"].tolist() == [-(2**40) - n for n in (5, 6, 7)]
    assert p["v"].tolist() == [[i, i, 0.5] for i in range(3)]
    assert p["more"].tolist() == [(0.25, False), (0.5, True), (63.75, True)]


def test_whole_records_are_assigned():
    def function(p):
        p[0] = p[2]
        p[1] = (7, 8.5)

    agrees_with_numpy(function, np.array([(1, 2), (3, 4), (5, 6)], [("a", "i2"), ("b", "f8")]))


@pytest.mark.parametrize(
    "statement",
    [
        "out[1, :] = a[1] * 2 + b",
        "out[...] = a * b - a[:, :1]",
        "out[0] += b",
        "out[:, 1:] = 7",
        "out[:] = np.maximum(a, b) + np.sqrt(a * a) + abs(-b)",
        "out[:] = np.where(a > b, a, -1) + (a == 2)",
        "np.add(a, b, out[::-1])",
        "out[0, :3] = a.sum(), a.prod(), a.mean()",
        "out[0] = a.min(), np.max(a), a.argmin(), np.argmax(a)",
        "out[0, :2] = (a > 10).any(), np.all(a > -9)",
        "out[0] = a.sum(axis=0) + a.max(axis=0) + a.argmin(0)",
        "out[:, 0] = a.mean(axis=-1) + np.dot(a, b) + a @ b",
        "out[:, :3] = a @ a.T",
        "out[0, 0] = b.dot(b) + (a - b).T[2, 1] + sum(b) + max(b)",
        "out[:] = a.astype(np.int32) // 2",
    ],
)
def test_array_expressions(statement):
    function = define(f"def function(out, a, b):\n    {statement}")["function"]
    a = np.array([[3, -1, 4, 1], [5, 9, -2, 6], [5, 3, 5, 8]], float)
    agrees_with_numpy(function, np.ones((3, 4)), a, np.array([2.0, 7, 1, 8]))


def test_shapes_that_do_not_broadcast():
    def add(out, a, b):
        out[:] = a + b

    with pytest.raises(ValueError, match="broadcast"):
        once(add, np.zeros(3), np.zeros(3), np.zeros(2))
    with pytest.raises(ValueError, match="broadcast"):
        once(add, np.zeros(4), np.zeros(3), np.zeros(1))


@pytest.mark.parametrize(
    "statement",
    [
        "a[1:] = a[:-1]",
        "a[:] = a[::-1]",
        "a[:] = a * 2 + a",
        "a[:4] = a[4:]",
        "a[::2] = a[1::2]",
        "a -= a[0:1]",
        "a[:] = a / a.sum()",
    ],
)
def test_an_overlapping_assignment_is_right_or_refused(statement):
    function, a = define(f"def function(a):\n    {statement}")["function"], np.arange(1.0, 9)
    expected = a.copy()
    function(expected)
    try:
        once(function, a)
    except ValueError as error:
        assert "overlaps" in str(error) and statement in ("a[1:] = a[:-1]", "a[:] = a[::-1]", "a -= a[0:1]")
    else:
        assert_array_equal(a, expected)


def test_private_arrays():
    def unit(v):
        return v / np.sqrt(v.dot(v))

    def function(out, x):
        p = np.zeros(4)
        p[:2] = x[:2]
        before = p * 2
        p[0] = 100
        p[1:] = p[:-1]
        first, second = unit(np.array([x[0], x[1]])), unit(np.ones(2) * x[0])
        out[0], out[1], out[2, :2], out[2, 2:] = before, p, first, second
        previous = np.full(4, 1, np.int32)
        for k in range(3):
            fresh = np.empty_like(previous)
            fresh[:] = previous[::-1] + k
            fresh[0] += previous[0]
            previous = fresh
        out[3] = previous

    agrees_with_numpy(function, np.zeros((4, 4)), np.array([3.0, 4]))


def test_private_arrays_of_the_kernel_api():
    def function(x):
        a, b = lp.PrivateArray((2, 3), np.int16, fill_zeros=True), lp.local.array(4, np.float32)
        a[1, x % 3] = x
        b[:] = 0.5
        return a.sum() + a[1, 2] + b[x % 4]

    assert_allclose(mapped(function, np.arange(6), dtype=float), [0.5, 1.5, 4.5, 3.5, 4.5, 10.5])


def test_views_of_the_host_array():
    host = np.arange(60, dtype=np.int16).reshape(3, 4, 5)
    array = lp.asarray(host)
    for key in [1, (slice(None), -1), (..., slice(None, None, -2)), (2, 3, 4), (None, 0), slice(5, None)]:
        assert_array_equal(np.asarray(array[key]), host[key])
    array[1:, ::2] = array[:2, 1::2]
    array[0, 0], array.T[0] = 9, np.arange(3)
    host[1:, ::2] = host[:2, 1::2]
    host[0, 0], host.T[0] = 9, np.arange(3)
    assert_array_equal(lp.asnumpy(array.T.reshape(-1, 3)), host.T.reshape(-1, 3))


@pytest.mark.parametrize(
    "dtype", [np.bool_, np.int8, np.uint32, np.int64, np.float16, lp.bfloat16, np.float32, np.float64, np.complex128]
)
def test_constructors(dtype):
    for name, args in [("zeros", [(3, 5)]), ("ones", [7]), ("full", [(2, 0), 1]), ("full", [5, 1.5])]:
        made, expected = getattr(lp, name)(*args, dtype=dtype), getattr(np, name)(*args, dtype=dtype)
        assert_array_equal(made.asnumpy(), expected, strict=True)
    assert_array_equal(lp.ones_like(lp.empty((2, 3), dtype)).copy_to_host(), np.ones((2, 3), dtype), strict=True)


@pytest.mark.parametrize(
    ("args", "dtype"),
    [((100,), None), ((3, -50, -7), np.int32), ((0.1, 9, 0.3), None), ((0.1, 90, 0.3), np.float32), ((5, 2), None)],
)
def test_arange(args, dtype):
    assert_array_equal(lp.arange(*args, dtype=dtype).asnumpy(), np.arange(*args, dtype=dtype), strict=True)


def test_repr_shows_values():
    assert repr(lp.arange(3, dtype=lp.float32)) == "ndarray([0., 1., 2.], dtype=float32)"
    assert str(lp.arange(40000).reshape(200, 200)) == str(np.arange(40000).reshape(200, 200))
