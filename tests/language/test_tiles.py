"""Kernels over tiles, against NumPy in float64. `tests/with_matrix_units.sh` runs them again on a driver that has matrix units."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import lapilli as lp
from lapilli import tiles
from support import define

RANDOM = np.random.default_rng(0)
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", lp.bfloat16, "f4", "f8", "c8", "c16"]
LAYOUTS = {
    "contiguous": lambda x: x,
    "shifted": lambda x: lp.pad(x, ((0, 0), (1, 2)))[:, 1:-2],
    "transposed": lambda x: x.T.copy().T,
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
}


def values(shape, dtype):
    """Small whole numbers, which every dtype holds exactly."""
    return RANDOM.integers(0 if np.dtype(dtype).kind in "bu" else -4, 5, shape).astype(dtype)


def covering(shape, tile):
    return tuple(-(-extent // own) for extent, own in zip(shape, tile, strict=True))[::-1]


@lp.kernel
def product(a, b, c, rows: lp.Constant[int], columns: lp.Constant[int], depth: lp.Constant[int]):
    i, j = lp.group_id(1) * rows, lp.group_id(0) * columns
    total = tiles.zeros((rows, columns), c.dtype)
    for k in range(0, a.shape[1], depth):
        total += tiles.load(a, (i, k), (rows, depth)) @ tiles.load(b, (k, j), (depth, columns))
    tiles.store(c, (i, j), total)


def multiplied(a, b, dtype, tile):
    c = lp.zeros((a.shape[0], b.shape[1]), dtype)
    product.tiles(covering(c.shape, tile[:2]))(a, b, c, *tile)
    return c.asnumpy()


@pytest.mark.parametrize(
    ("dtype", "summed", "tile"),
    [
        ("f2", "f4", (64, 64, 32)),
        ("f2", "f4", (24, 20, 12)),
        ("f2", "f4", (1, 16, 64)),
        (lp.bfloat16, "f4", (32, 16, 16)),
        ("i1", "i4", (16, 32, 64)),
        ("i2", "i8", (8, 8, 8)),
        ("f4", "f4", (32, 64, 8)),
        ("f8", "f8", (16, 1, 32)),
        ("c8", "c8", (8, 16, 4)),
    ],
)
def test_a_product_of_odd_sizes_is_exact_on_whole_numbers(device, dtype, summed, tile):
    a, b = values((67, 75), dtype), values((75, 45), dtype)
    np.testing.assert_array_equal(multiplied(a, b, summed, tile), a.astype(summed) @ b.astype(summed))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dtype", "summed"), [("f2", "f4"), ("i1", "i4"), ("f4", "f4")])
def test_a_product_takes_any_strides(compiled, layout, dtype, summed):
    a, b = values((64, 96), dtype), values((96, 32), dtype)
    got = multiplied(*(LAYOUTS[layout](lp.array(x)) for x in (a, b)), summed, (32, 32, 32))
    np.testing.assert_array_equal(got, a.astype(summed) @ b.astype(summed))


@pytest.mark.parametrize("dtype", ["f2", lp.bfloat16, "f4"])
def test_a_products_error_is_that_of_a_float32_sum(compiled, dtype):
    a, b = (RANDOM.standard_normal(shape).astype(dtype) for shape in [(130, 200), (200, 129)])
    wide, other = a.astype(float), b.astype(float)
    error = abs(multiplied(a, b, "f4", (128, 128, 32)) - wide @ other)
    assert (error <= 200 * np.finfo("f4").eps * (abs(wide) @ abs(other))).all()


def test_what_lies_beside_an_array_does_not_reach_a_product(compiled):
    whole = lp.full((40, 40), np.nan, np.float16)
    whole[1:34, 3:36] = 1
    np.testing.assert_array_equal(multiplied(whole[1:34, 3:36], whole[1:34, 3:36], "f4", (32, 32, 32)), 33)


@lp.kernel
def attention(q, k, v, out, rows: lp.Constant[int], keys: lp.Constant[int], width: lp.Constant[int]):
    head, first = lp.group_id(1), lp.group_id(0) * rows
    query = tiles.load(q, (head, first, 0), (rows, width))
    top, weight = tiles.full((rows, 1), -np.inf, np.float32), tiles.zeros((rows, 1), np.float32)
    total = tiles.zeros((rows, width), np.float32)
    for start in range(0, k.shape[1], keys):
        scores = query @ tiles.load(k, (head, start, 0), (keys, width)).T / math.sqrt(width)
        scores = np.where(start + tiles.arange(keys) < k.shape[1], scores, -np.inf)
        new_top = np.maximum(top, scores.max(1, keepdims=True))
        shares, shrink = np.exp(scores - new_top), np.exp(top - new_top)
        top, weight = new_top, weight * shrink + shares.sum(1, keepdims=True)
        total = total * shrink + shares.astype(v.dtype) @ tiles.load(v, (head, start, 0), (keys, width))
    tiles.store(out, (head, first, 0), total / weight)


@pytest.mark.parametrize(("dtype", "tile"), [("f2", (64, 32, 32)), (lp.bfloat16, (32, 16, 16)), ("f4", (16, 16, 24))])
def test_attention_agrees_within_the_precision_of_its_dtype(device, dtype, tile):
    q, k, v = RANDOM.standard_normal((3, 2, 70, tile[2])).astype(dtype)
    out = np.zeros(q.shape, np.float32)
    attention.tiles((-(-70 // tile[0]), 2))(q, k, v, out, *tile)
    shares = np.exp(q.astype(float) @ k.astype(float).swapaxes(1, 2) / math.sqrt(tile[2]))
    shares /= shares.sum(2, keepdims=True)
    bound = (float(lp.finfo(dtype).eps) + 70 * np.finfo("f4").eps) * (shares @ abs(v.astype(float)))
    assert (abs(out - shares @ v.astype(float)) <= bound).all()


@lp.kernel
def copy(source, target, top, left, rows: lp.Constant[int], columns: lp.Constant[int]):
    tiles.store(target, (1, 2), tiles.load(source, (top, left), (rows, columns), fill=1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_load_fills_and_a_store_leaves_out_what_is_past_the_end(device, dtype):
    source = values((9, 37), dtype)
    for top, left in [(0, 0), (3, 5), (8, 36), (9, 0), (0, 1 << 62)]:
        whole = lp.zeros((14, 40), dtype)
        copy.tiles(1)(source, whole[:11, :39], top, left, 12, 40)
        expected, part = np.zeros((14, 40), dtype), source[top : top + 10, left : left + 37]
        expected[1:11, 2:39] = 1
        expected[1 : 1 + part.shape[0], 2 : 2 + part.shape[1]] = part
        np.testing.assert_array_equal(whole.asnumpy(), expected)


EXPRESSIONS = [
    "np.sqrt(abs(a)) * v - b / 2",
    "np.where(a > b, a, u[:, None])",
    "(a.T @ b).T + (b.T @ a).max()",
    "a @ v + u",
    "u @ a",
    "(a @ b.T) @ (a - b)",
    "a - a.mean(1, keepdims=True) + b.min(0) * b.max(axis=-1)[:, None]",
    "a.T.sum(0) + (a > 3).any(1) + (b > -4).all(axis=1)",
    "v * (v @ v) + np.sum(a, axis=(0, 1))",
    "a.astype(np.int32) // (abs(b).astype(np.int64) + 1) % 3",
    "(a * 31).astype(np.int8).T.astype(np.float16).T.clip(-50, 70)",
    "arange(a.shape[0])[:, None] * 100 + arange(5, 5 + 2 * a.shape[1], 2) + np.ones_like(a)",
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
@pytest.mark.parametrize("shape", [(32, 16), (5, 27)])
def test_an_expression_agrees(device, expression, shape):
    operands = dict(zip("abuv", (values(own, "f4") for own in (shape, shape, shape[:1], shape[1:])), strict=True))
    expected = eval(expression, {"np": np, "arange": np.arange, **operands})
    source = f"""
        @lp.kernel
        def kernel(x, y, z, w, out):
            a, b = lp.tiles.load(x, (0, 0), {shape}), lp.tiles.load(y, (0, 0), {shape})
            u, v = lp.tiles.load(z, 0, {shape[0]}), lp.tiles.load(w, 0, {shape[1]})
            lp.tiles.store(out, {(0,) * expected.ndim}, {expression})
    """
    out = np.zeros_like(expected)
    define(source, arange=tiles.arange)["kernel"].tiles(1)(*operands.values(), out)
    np.testing.assert_allclose(out, expected, rtol=1e-6, atol=1e-5)


def test_a_tile_that_is_larger_than_shared_memory_can_be_transposed(compiled):
    @lp.kernel
    def symmetric(x, out):
        tile = tiles.load(x, (0, 0), (128, 128))
        tiles.store(out, (0, 0), tile - 2 * tile.T)

    x, out = values((128, 128), "f4"), np.zeros((128, 128), "f4")
    symmetric.tiles(1)(x, out)
    np.testing.assert_array_equal(out, x - 2 * x.T)


def test_groups_add_their_tiles_atomically(device):
    @lp.kernel
    def column_sums(x, totals):
        tiles.atomic_add(totals, 0, tiles.load(x, (lp.group_id(0) * 8, 0), (8, 32)).sum(0))

    for dtype in ("i4", "f4"):
        x, totals = values((100, 21), dtype), np.zeros(21, dtype)
        column_sums.tiles(13)(x, totals)
        np.testing.assert_array_equal(totals, x.sum(0))


def test_a_group_runs_as_one_program(device, capsys):
    @lp.kernel
    def kernel(x, counts, tickets):
        group = lp.group_id(0)
        counts[group] += 1
        tickets[lp.atomic.add(counts, 3, 1)] = 1
        tiles.store(x, (group, 1), tiles.load(x, (group, 0), 512) + counts[group])
        x[group, 0] = x[group, 512]
        print("sum", tiles.load(x, (group, 0), 1024).sum())

    x, counts, tickets = np.tile(np.arange(513), (3, 1)), np.zeros(4, np.int32), np.zeros(5, np.int32)
    kernel.tiles(3)(x, counts, tickets)
    assert (counts.tolist(), tickets.tolist()) == ([1, 1, 1, 3], [1, 1, 1, 0, 0])
    assert (x == [512, *range(1, 513)]).all() and capsys.readouterr().out == f"sum {x[0].sum()}\n" * 3


def test_tiles_pass_through_helpers_branches_and_loops_and_are_never_changed(device):
    def halved(tile):
        if tile.max() > 2:
            return tile / 2, True
        return tile, False

    @lp.kernel
    def kernel(x, out):
        tile = first = tiles.load(x, (0, 0), (16, 16))
        tile *= 8
        again = True
        while again:
            tile, again = halved(tile.T)
        tiles.store(out, (0, 0), tile + first)

    x, out = values((16, 16), "f4"), np.zeros((16, 16), "f4")
    kernel.tiles(1)(x, out)
    np.testing.assert_array_equal(out, x.T / 2 + x)


def test_padding_raises_no_fault_and_a_real_element_does(device):
    @lp.kernel
    def divide(x, out):
        tiles.store(out, 0, 12 // tiles.load(x, 0, 3) + (6 / tiles.load(x, 0, 3)).astype(np.int64))

    out = np.zeros(3, int)
    divide.tiles(1)(np.array([1, 2, 3]), out)
    assert out.tolist() == [18, 9, 6]
    with pytest.raises((ZeroDivisionError, OverflowError)):
        divide.tiles(1)(np.array([1, 0, 3]), out)


def test_a_negative_offset_is_an_index_error_that_names_the_group(device):
    @lp.kernel
    def walk(x, out):
        total = tiles.zeros((16, 16), np.float32)
        for k in range(3):
            tile = tiles.load(x, (0, 32 - 16 * k - lp.group_id(0)), (16, 16))
            total += tile @ tile
        tiles.store(out, (0, 0), total)

    with pytest.raises(IndexError, match=r"the offset \(0, -1\) of a tile") as raised:
        walk.tiles(2)(np.ones((16, 64), "f2"), np.zeros((16, 16), "f4"))
    assert "group 1 of walk.tiles(2)" in "".join([str(raised.value), *getattr(raised.value, "__notes__", [])])


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("t @ t", r"shapes \(8, 16\) and \(8, 16\): the first has 16 columns and the second 8 rows"),
        ("t + t.T", r"shapes \(8, 16\) and \(16, 8\) do not broadcast"),
        ("lp.tiles.zeros((1024, 1000))", r"\(1024, 1000\) takes room for 1048576 elements, and the limit on .* is \d+"),
        ("lp.tiles.zeros((2, 2, 2))", "one or two axes"),
        ("lp.tiles.zeros(int(x[0, 0]))", "constant"),
        ("lp.tiles.load(x, 0, 4)", "`x` has 2, the offset 1"),
        ("t[0, 0]", "can only be indexed to add an axis"),
        ("t[0, 0] = 1", "a tile never changes"),
        ("x[0, 0] = t", "tile"),
        ("t + x", "needs a tile"),
        ("1 if t else 0", "ambiguous"),
        ("lp.local_id(0)", "not available in a launch over tiles"),
        ("lp.shared.array(4, np.int32)", "not available in a launch over tiles"),
        ("t = t.T if x[0, 0] else t", r"\(16, 8\)"),
    ],
)
def test_a_mistake_is_a_compile_error(device, statement, message):
    source = f"@lp.kernel\ndef kernel(x):\n    t = lp.tiles.load(x, (0, 0), (8, 16))\n    {statement}\n"
    with pytest.raises(lp.CompileError, match=message):
        define(source)["kernel"].tiles(1)(np.zeros((8, 16), "f4"))


def test_tiles_need_their_own_launch():
    with pytest.raises(lp.CompileError, match=r"kernel\.tiles\(groups\)"):
        copy[1, 32](np.zeros((2, 2)), np.zeros((2, 2)), 0, 0, 2, 2)


def test_the_inspection_tools_take_a_product(compiled):
    a, b = values((40, 64), "f2"), values((64, 32), "f2")
    expected = a.astype("f4") @ b.astype("f4")
    for tool in (lp.check(nan=True), lp.profile(lines=True), lp.trace_item((0, 1))):
        with tool as opened:
            np.testing.assert_array_equal(multiplied(a, b, "f4", (32, 32, 32)), expected)
    assert [step.value for step in opened.steps if step.name in ("i", "k")] == [32, 0, 32]
    assert "expand-runs" in str(product.passes())


def test_the_checker_finds_groups_whose_tiles_overlap(compiled):
    @lp.kernel
    def overlap(x):
        tiles.store(x, lp.group_id(0) * 60, tiles.arange(64))

    with pytest.raises(lp.RaceError, match=r"two groups race on `x\[60\]`"), lp.check():
        overlap.tiles(2)(np.zeros(200, int))


def launches_of(*args, kernel=product):
    with lp.profile() as times:
        kernel.tiles(covering(args[2].shape, (16, 16)))(*args, 16, 16, 16)
    return sum("tiles" in what for what, _ in times.events)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_factor_that_many_groups_load_is_repacked_unless_its_rows_are_aligned(layout):
    x, c = values((136, 136), "f2"), lp.zeros((136, 136), "f4")
    a = LAYOUTS[layout](lp.array(x))
    assert launches_of(a, a, c) == (1 if layout == "contiguous" else 2)
    np.testing.assert_array_equal(c.asnumpy(), x.astype("f4") @ x.astype("f4"))
    assert launches_of(a, a, c[:16, :16]) == 1


def test_a_factor_is_not_repacked_if_the_kernel_could_tell():
    @lp.kernel
    def with_stride(a, b, c, *sizes):
        total = tiles.full((16, 16), a.strides[0], np.float32)
        for k in range(0, a.shape[1], 16):
            total += tiles.load(a, (0, k), (16, 16)) @ tiles.load(b, (k, 0), (16, 16))
        tiles.store(c, (lp.group_id(1) * 16, lp.group_id(0) * 16), total)

    whole, c = lp.zeros((131, 262), "f4"), lp.zeros((131, 131), "f4")
    a = whole[:, :131]
    assert launches_of(a, a, c, kernel=with_stride) == 1 and (c == a.strides[0]).all()
    assert launches_of(a, a, whole[:, 131:]) == 1


def test_a_factor_is_not_repacked_if_a_captured_array_may_write_it():
    a, c = lp.zeros((131, 131), "f4"), lp.zeros((131, 131), "f4")

    @lp.kernel
    def writing(x, y, c, *sizes):
        total = tiles.zeros((16, 16), np.float32)
        for k in range(0, x.shape[1], 16):
            total += tiles.load(x, (0, k), (16, 16)) @ tiles.load(y, (k, 0), (16, 16))
        if lp.group_id(0) + lp.group_id(1) == 0:
            a[130, 130] = 7
            c[0, 0] = total.sum() + x[130, 130]

    assert launches_of(a, a, c, kernel=writing) == 1 and c[0, 0] == 7


def test_a_profile_counts_a_products_work_and_compares_it_with_the_right_peak():
    a = lp.ones((64, 64), np.float16)
    with lp.profile(lines=True) as times:
        multiplied(a, a, "f4", (32, 32, 32))
    assert max(activity.operations or 0 for activity in times.activities) == 2 * 64**3
    assert ("in matrix units" in str(times)) == bool(lp.get_device().matrix_units)
    assert not any(line.findings or line.bank_conflicts for line in times.lines)


def test_every_work_item_gets_the_same_bits_from_a_reduction(device):
    @lp.kernel
    def signs(x, out):
        tiles.store(out, 0, np.copysign(tiles.full(128, 1.0), tiles.load(x, 0, 128).max()))

    out = np.zeros(128)
    signs.tiles(1)(np.repeat(np.float32([0.0, -0.0] * 16), 4), out)
    assert abs(out.sum()) == 128


def test_a_fault_is_raised_even_if_its_tile_goes_unused(device):
    @lp.kernel
    def unused(out, n):
        tile = tiles.arange(4) // n
        if n:
            tiles.store(out, 0, tile)

    with pytest.raises(ZeroDivisionError):
        unused.tiles(1)(np.zeros(4), 0)


def test_a_kernel_with_a_signature_a_struct_and_erf(device):
    @dataclass
    class State:
        tile: object

    @lp.kernel("void(float16[:], float32[:])")
    def gelu(x, out):
        state = State(tiles.load(x, 0, 8).real.astype(np.float32))
        for _ in range(len(x) // 4):
            state.tile = state.tile / 2 * (1 + lp.erf(state.tile / math.sqrt(2)))
        tiles.store(out, 0, state.tile)

    x, out = np.float16([-1, 0, 0.5, 2, 3]), np.zeros(5, "f4")
    gelu.tiles(1)(x, out)
    np.testing.assert_allclose(out, [own / 2 * (1 + math.erf(own / math.sqrt(2))) for own in x.tolist()], 1e-6)


def test_a_kernel_can_be_inspected_before_its_first_launch():
    x = lp.zeros((4, 4), "f4")
    assert "tile of float32 with shape (4, 2)" in str(lp.kernel(product.py_func).types(x, x, x, 4, 2, 4))


def test_fields_of_records_are_factors(compiled):
    @lp.kernel
    def square(a, c):
        i, j, total = lp.group_id(1) * 16, lp.group_id(0) * 16, tiles.zeros((16, 16), np.float32)
        for k in range(0, len(a), 16):
            total += tiles.load(a["x"], (i, k), (16, 16)) @ tiles.load(a["y"], (k, j), (16, 16))
        tiles.store(c, (i, j), total)

    c = np.zeros((131, 131), "f4")
    square.tiles((9, 9))(np.ones(c.shape, [("x", "f4"), ("y", "f4"), ("z", "f4")]), c)
    np.testing.assert_array_equal(c, 131)


def test_a_load_in_a_helper_is_as_wide_as_one_in_the_kernel():
    def loads(function):
        @lp.kernel
        def kernel(a, c):
            total = tiles.zeros((32, 32), np.float32)
            for k in range(0, a.shape[1], 32):
                total += function(a, (0, k), (32, 32)) @ function(a, (k, 0), (32, 32))
            tiles.store(c, (0, 0), total)

        kernel.tiles(1)(lp.ones((64, 64), "f2"), lp.zeros((32, 32), "f4"))
        return next(own.text for own in kernel._last_run.passes() if own.name == "lower-masks").count("load.global")

    assert loads(lambda *args: tiles.load(*args)) == loads(tiles.load) > 0
