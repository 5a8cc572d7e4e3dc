"""An array expression that has a name is NumPy's array, and an iterator is Python's, or else the kernel is refused."""

import numpy as np
import pytest

import lapilli as lp
from support import once


def _centre(v):
    v -= v.mean()


def _scaled(v):
    v *= 3
    return v


def through_a_helper(a, n, out):
    d = a[0, :n] - a[1, :n] ** 2
    _centre(d)
    out[:n] = d


def through_a_slice(a, n, out):
    t = a[0, :n] * 2
    rest = t[1:]
    rest += 1
    out[:n] = t


def through_the_whole(a, n, out):
    t = a[0, :n] * 2
    first = t[:1]
    t += 5
    out[0] = first[0]


def through_a_loop_variable(a, n, out):
    t = a[:, :n] + 1
    for row in t:
        row *= 2
    out[:n] = t[1]


def through_a_second_name(a, n, out):
    t = u = a[0, :n] + 1
    u += 1
    out[:n] = t


def through_a_tuple(a, n, out):
    pair = (a[0, :n] + 1, 0)
    t, _ = pair
    t += 1
    out[:n] = pair[0]


def through_a_join(a, n, out):
    t, u = a[0, :n] + 1, a[1, :n] + 1
    chosen = t if a[0, 0] > 0 else u
    chosen += 1
    out[:n] = t * u


def through_the_real_part(a, n, out):
    z = a[0, :n] * (1 + 2j)
    real = np.real(z)
    real += 1
    out[:n] = z.real + z.imag


def by_element(a, n, out):
    t = a[0, :n] + 1
    t[0] = 9
    np.negative(t, out=t)
    out[:n] = t


def past_a_write_to_an_operand(a, n, out):
    t = a[0, :n] + a[1, :n]
    a[1, :] = 0
    out[:n] = t


def round_a_loop(a, n, out):
    t = a[0, :n] * 1
    for _ in range(3):
        t = t * 2 + a[1, :n]
    out[:n] = t


def by_its_only_name(a, n, out):
    t = a[0, :n].astype(np.float32)
    t += a[1, :n] / 7
    derived = t * 2
    t -= 1
    out[:n] = _scaled(t) + derived


def _inputs(width):
    return np.arange(1.0, 2 * width + 1).reshape(2, width), np.zeros(width)


NEED_MEMORY = [
    through_a_helper,
    through_a_slice,
    through_the_whole,
    through_a_loop_variable,
    through_a_second_name,
    through_a_tuple,
    through_a_join,
    through_the_real_part,
    by_element,
    past_a_write_to_an_operand,
    round_a_loop,
]


@pytest.mark.parametrize("function", [*NEED_MEMORY, by_its_only_name])
def test_a_shape_that_comes_from_the_arguments_gives_numpys_array(device, function):
    @lp.kernel(fma=False)
    def whole_rows(a, out):
        function(a, a.shape[1], out)

    for width in 3, 40, 2:
        (a, got), (b, expected) = _inputs(width), _inputs(width)
        whole_rows.forall(1)(a, got)
        function(b, width, expected)
        assert got.tolist() == expected.tolist()


@pytest.mark.parametrize("function", NEED_MEMORY)
def test_a_shape_that_is_known_only_while_running_is_refused(function):
    a, out = _inputs(5)
    with pytest.raises(lp.CompileError, match="expression"):
        once(function, a, 3, out)


def test_an_update_through_the_only_name_needs_no_memory(device):
    (a, got), (b, expected) = _inputs(5), _inputs(5)
    once(by_its_only_name, a, 4, got, fma=False)
    by_its_only_name(b, 4, expected)
    assert got.tolist() == expected.tolist()


def test_an_update_keeps_the_dtype_and_the_shape(device):
    def wrap(a, b, n, out):
        t = a[:n].copy()
        t -= b
        out[:n] = t

    out = np.zeros(2, np.int64)
    once(wrap, np.array([3, 200], np.uint8), np.array([4], np.uint8), 2, out)
    assert out.tolist() == [255, 196]
    with pytest.raises(ValueError, match="broadcast"):
        once(wrap, np.array([3, 200], np.uint8), np.array([4, 4], np.uint8), 1, out)


def test_rows_of_one_length_share_a_typing(compiled):
    @lp.kernel
    def step(p, v):
        i = lp.global_id(0)
        moved = p[i] + 0.5 * v[i]
        v[i] = 0
        p[i] = moved

    before = lp.compile_stats().compiled
    for count in 64, 128:
        p, v = np.ones((count, 3)), np.ones((count, 3))
        step.forall(count)(p, v)
        assert (p == 1.5).all() and not v.any()
    assert lp.compile_stats().compiled == before + 1


def test_an_operand_is_stored_before_a_later_one_writes_what_it_reads(device):
    def cleared(a):
        a[:] = 0
        return 5

    def late(a, out):
        out[0] = (a + 1) * cleared(a)
        out[1] = np.maximum(a + 7, cleared(a))

    out = np.zeros((2, 3))
    once(late, np.ones(3), out)
    assert out.tolist() == [[10] * 3, [7] * 3]


def test_the_receiver_of_a_method_is_not_read_after_its_arguments():
    def cleared(a):
        a[:] = 0
        return 5

    def late(a, out):
        out[:] = (a + 1).clip(0, cleared(a))

    with pytest.raises(lp.CompileError, match="may have written"):
        once(late, np.ones(3), np.zeros(3))


def test_the_result_of_a_reduction_is_a_number(device):
    @lp.kernel
    def others(total, a):
        i = lp.global_id(0)
        rest = total
        if a[i] > 1:
            rest -= a[i]
        a[i] = rest

    a = lp.asarray([1.0, 2.0, 4.0])
    total = a.sum()
    others.forall(3)(total, a)
    assert (a.tolist(), float(total)) == ([7, 5, 3], 7)


def resumed(a, out):
    items = reversed(a)
    for _ in items:
        break
    for x in items:
        out[0] += x


def paired(a, out):
    items = a.flat
    for x, y in zip(items, items):  # noqa: B905
        out[0] += x * y


def _first(items):
    for _, x in items:
        return x
    return 0.0


def resumed_by_a_helper(a, out):
    items = enumerate(a)
    for _ in range(2):
        out[0] += _first(items)


@pytest.mark.parametrize("function", [resumed, paired, resumed_by_a_helper])
def test_an_iterator_cannot_be_resumed(function):
    with pytest.raises(lp.CompileError, match="iterator"):
        once(function, np.arange(4.0), np.zeros(1))


def test_each_named_iterator_can_be_walked_once(device):
    def walk(a, out):
        for _ in range(2):
            forward, backward = enumerate(a), reversed(a)
            out[0] += _first(forward)
            for x in backward:
                out[0] = out[0] * 10 + x

    out = np.zeros(1)
    once(walk, np.array([1.0, 2.0]), out)
    assert out[0] == 12221
