"""Loops that the fast variant unrolls, aligns or runs without branches: their results, their errors and their code."""

import numpy as np
import pytest

import lapilli as lp
from lapilli._language.library.intrinsics import likely


def gather_first(starts, columns, values, x, y):
    row, total = lp.global_id(0), np.float32(0)
    for k in range(starts[row], starts[row + 1]):
        total = total * 0.5 + x[columns[k]] * values[k]
    y[row] = total


def gather_last(starts, columns, values, x, y):
    row, total = lp.global_id(0), np.float32(0)
    for k in range(starts[row], starts[row + 1]):
        total = total * 0.5 + values[k] * x[columns[k]]
    y[row] = total


def ragged(lengths):
    random, starts = np.random.default_rng(0), np.append(0, np.cumsum(lengths)).astype(np.int32)
    columns, values = random.integers(0, 9, (2, starts[-1]), np.int32)
    return starts, columns, values.astype(np.float32), np.arange(9, dtype=np.float32)


def rows_of(kernel, starts, *arrays):
    y = lp.zeros(len(starts) - 1, np.float32)
    kernel.forall(y.size)(*map(lp.asarray, (starts, *arrays)), y)
    return y.asnumpy()


def expected_rows(starts, columns, values, x):
    totals = np.zeros(len(starts) - 1, np.float32)
    for row in range(len(totals)):
        for k in range(starts[row], starts[row + 1]):
            totals[row] = totals[row] * 0.5 + values[k] * x[columns[k]]
    return totals


@pytest.mark.parametrize("function", [gather_first, gather_last])
@pytest.mark.parametrize("boundscheck", [True, False])
def test_ragged_rows_of_every_length_and_alignment_are_read_in_wide_loads(function, boundscheck):
    lengths = [n for length in range(14) for n in (length, 1 + -length % 4) * 4] + [4099, 8195, 6]
    kernel, arrays = lp.kernel(boundscheck=boundscheck)(function), ragged(lengths)
    np.testing.assert_array_equal(rows_of(kernel, *arrays), expected_rows(*arrays))
    assert "load <4 x float>" in kernel.llvm_ir() and "load <4 x i32>" in kernel.llvm_ir()


@pytest.mark.parametrize("function", [gather_first, gather_last])
@pytest.mark.parametrize("boundscheck", [True, False])
def test_ragged_rows_may_be_misaligned_reversed_or_negative(compiled, function, boundscheck):
    kernel, (starts, columns, values, x) = lp.kernel(boundscheck=boundscheck)(function), ragged([11, 9, 14, 7])
    rows_of(kernel, starts, columns, values, x)
    shifted = lp.asarray(np.append(values[:1], values))[1:]
    np.testing.assert_array_equal(
        rows_of(kernel, starts, columns, shifted, x), expected_rows(starts, columns, values, x)
    )
    for arrays in (
        (starts[::-1].copy(), columns, values, x),
        (starts - 15, columns, values, x),
        (starts, columns - 4, values, x),
    ):
        np.testing.assert_array_equal(rows_of(kernel, *arrays), expected_rows(*arrays))


@pytest.mark.parametrize("function", [gather_first, gather_last])
def test_a_bad_index_is_found_at_every_place_in_a_ragged_row(compiled, function):
    kernel, (starts, columns, values, x) = lp.kernel(function), ragged([1, 13])
    for place in range(len(columns)):
        with pytest.raises(IndexError, match=rf"\b{1000 + place}\b"):
            rows_of(kernel, starts, np.where(np.arange(14) == place, np.int32(1000 + place), columns), values, x)
    with pytest.raises(IndexError, match="values"):
        rows_of(kernel, starts, columns, values[:-1], x)
    with pytest.raises(IndexError, match=r"shape \(0,\)"):
        rows_of(kernel, starts, columns, values, x[:0])


@lp.device_func(inline_threshold=0)
def bounded(n):
    if likely(n < 100):
        return n * 3
    return n // 7 + n // 11 + n // 13


def test_a_round_is_done_again_when_a_call_in_it_is_unusual():
    @lp.kernel(inline_threshold=0)
    def digest(rows, out):
        i, total = lp.global_id(0), 0
        for k in range(rows.shape[1]):
            total = total * 5 + bounded(rows[i, k])
        out[i] = total

    rows = np.arange(11) + 1000 * (np.arange(2**11)[:, None] >> np.arange(11) & 1)
    out = lp.zeros(len(rows), np.int64)
    digest.forall(len(rows))(lp.asarray(rows), out)
    terms = np.where(rows < 100, rows * 3, rows // 7 + rows // 11 + rows // 13)
    np.testing.assert_array_equal(out.asnumpy(), terms @ 5 ** np.arange(10, -1, -1))
    # The rounds have no call. One is for a round that is done again, and two for the iterations before and after them.
    assert str(digest.llvm_ir()).count("call i64 @bounded") == 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_quotients_and_roots_in_a_loop_round_correctly_beside_special_values(compiled, dtype):
    @lp.kernel
    def pick(a, b, places, out):
        i, found = lp.global_id(0), a.dtype.type(0)
        place = places[i]
        for k in range(a.shape[1]):
            value = np.sqrt(a[i, k]) / b[i, k]
            found = value if k == place else found
        out[i] = found

    random, info = np.random.default_rng(1), np.finfo(dtype)
    special = np.array([0, -0.0, -1, np.inf, np.nan, info.max, info.smallest_normal * 3], dtype)
    a, b = random.uniform(0.1, 9, (2, 4000, 11)).astype(dtype)
    a, b = (np.where(random.random(x.shape) < 0.08, random.choice(special, x.shape), x) for x in (a, b))
    places, out = random.integers(0, 11, len(a)), lp.zeros(len(a), dtype)
    pick.forall(len(a))(*map(lp.asarray, (a, b, places)), out)
    with np.errstate(all="ignore"):
        expected = (np.sqrt(a) / b)[np.arange(len(a)), places]
    np.testing.assert_array_equal(out.asnumpy(), expected)


def test_a_reversed_falling_range_from_memory_keeps_its_wide_arithmetic(compiled):
    @lp.kernel
    def weigh(tops, a, out):
        i, total = lp.global_id(0), 0
        for k in reversed(range(tops[i], -1, -1)):
            total += a[k] * ((k + 256) * (k + 256) * 20000)
        out[i] = total

    tops, out = [250, 9, 100], lp.zeros(3, np.int64)
    weigh.forall(3)(lp.asarray(tops, np.uint8), lp.ones(300, np.int32), out)
    assert out.asnumpy().tolist() == [sum((k + 256) ** 2 * 20000 for k in range(top + 1)) for top in tops]


def test_an_unchecked_index_never_comes_from_a_usual_path_that_was_wrong():
    @lp.kernel(inline_threshold=0, boundscheck=False)
    def look_up(keys, table, out):
        total, previous = 0, 0
        for k in range(keys.shape[0]):
            total, previous = total + table[previous], bounded(keys[k]) % 512
        out[0] = total

    keys, out = np.arange(9) * 1000, lp.zeros(1, np.int64)
    look_up.forall(1)(lp.asarray(keys), lp.arange(512), out)
    assert out[0] == ((keys // 7 + keys // 11 + keys // 13) % 512)[:-1].sum()
    # Each of a round's four turns keeps its call, as do the turns that are left over.
    assert str(look_up.llvm_ir()).count("call i64 @bounded") >= 5


def test_an_assertion_still_guards_an_unchecked_load():
    @lp.kernel(boundscheck=False)
    def add_present(missing, a, out):
        total = np.float32(0)
        for k in range(missing.shape[0]):
            assert missing[k] < np.uint32(1)
            total += a[k]
        out[0] = total

    with pytest.raises(AssertionError):
        add_present.forall(1)(lp.arange(8, dtype=np.uint32), lp.ones(8, np.float32), lp.zeros(1))
        lp.synchronize()
    # A wide load would fetch elements that the assertions after the first are yet to allow.
    assert "load <4 x float>" not in add_present.llvm_ir()
