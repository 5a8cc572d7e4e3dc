"""NumPy's surface on device arrays, against NumPy, over seeded dtypes, shapes, strides and overlaps."""

import operator
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lapilli as lp
from lapilli._arrays.loops import UFUNCS
from random_arrays import DTYPES, Source, agree, assert_same

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ROUNDS = int(os.environ.get("ROUNDS", "1"))
"""By hand, more rounds try more seeds."""
SEEDS = range(4 * ROUNDS)
EXACT = "add subtract negative floor_divide minimum maximum fmin fmax floor ceil trunc rint fmod copysign".split()


def test_the_public_ufuncs_are_those_that_a_device_has():
    public = {value.ufunc for name in lp.__all__ if isinstance(value := getattr(lp, name), type(lp.add))}
    assert public == UFUNCS | {np.divmod}


@pytest.mark.parametrize("name", sorted(ufunc.__name__ for ufunc in UFUNCS))
def test_each_ufunc(compiled, name):
    source, ufunc = Source(list(name.encode())), getattr(np, name)
    for dtype in source.random.permutation(DTYPES)[: 4 * ROUNDS]:
        if name == "nextafter" and dtype.itemsize < 4:
            continue
        pairs = [source.pair((60,), np.int32 if (name, n) == ("ldexp", 1) else dtype) for n in range(ufunc.nin)]
        if name == "reciprocal" and dtype.kind in "biu":
            # What NumPy makes of 0 depends on the processor.
            pairs = [tuple(array | array.dtype.type(1) for array in pairs[0])]
        ulps = 0 if name in EXACT else 32 if dtype.kind == "c" else 4
        agree(lambda xp, *arrays: getattr(xp, name)(*arrays), *pairs, context=name, ulps=ulps)


@pytest.mark.parametrize("seed", SEEDS)
def test_operators_promote_and_broadcast(compiled, seed):
    source = Source(seed)
    names = "add sub mul truediv floordiv mod and_ xor lt ge eq ne rshift".split()
    for _ in range(15):
        function, shape = getattr(operator, source.pick(names)), source.shape(most=5)
        a, b = source.pair(shape), source.pair(source.broadcastable(shape))
        scalar = source.pick([3, -1, 1000, 2**63, 0.5, True, 1j, np.int16(7), np.float32(1.5)])
        agree(lambda xp, x, y, f=function: f(y, x), a, b, context=function, ulps=8)
        agree(lambda xp, x, f=function, s=scalar: f(x, s), a, context=(function, scalar), ulps=8)


def test_small_integers_wrap_and_never_raise(device):
    a = lp.asarray([100, -128, 7], np.int8)
    assert ((a + a).tolist(), (a // 0).tolist(), (-a).tolist(), (a << 9).tolist()) == (
        [-56, 0, 14],
        [0] * 3,
        [-100, -128, -7],
        [0] * 3,
    )
    assert (lp.asarray([-1, 5]) < lp.asarray([2**63, 4], np.uint64)).tolist() == [True, False]
    with pytest.raises(OverflowError):
        a + 1000
    with pytest.raises(ValueError, match="negative integer powers"):
        a**-1


@pytest.mark.parametrize("seed", SEEDS)
def test_operands_that_overlap_the_result(compiled, seed):
    source = Source(seed)
    views = [np.s_[:-1], np.s_[1:], np.s_[-2::-1], np.s_[:1], np.s_[1:, ::-1], np.s_[:-1, :1]]
    for _ in range(8):
        first, second, third = views[source.pick([0, 1, 2, 4])], source.pick(views), source.pick(views)

        def change(xp, a, first=first, second=second, third=third):
            xp.add(a[second], a[third], out=a[first])
            a[first] *= a[second]
            a[first] = a[third]
            a -= a.T
            return a

        agree(change, source.pair((6, 6), np.int32))


def test_out_where_and_dtype(device):
    host = np.arange(6).reshape(2, 3)
    a, out = lp.asarray(host), lp.full((2, 3), 0.5, np.float32)
    assert lp.add(a, 1, out=out, where=a > 2) is out
    assert out.tolist() == [[0.5] * 3, [4, 5, 6]]
    assert_same(np.multiply(a, [1, 2, 3], dtype=np.float32), np.multiply(host, [1, 2, 3], dtype=np.float32))
    assert_same(divmod(a, 4)[1], host % 4)
    assert_same(host - a, host * 0)
    assert_same(np.add.reduce(a), host.sum(0))
    assert_same(lp.multiply.outer(a[0], a[1]), np.outer(*host))
    with pytest.raises(TypeError, match="cast"):
        a += 0.5
    with pytest.raises(ValueError, match="broadcast"):
        a + lp.ones(2)


@pytest.mark.parametrize("seed", SEEDS)
def test_casts_choices_and_comparisons(compiled, seed):
    source = Source(seed)
    for _ in range(5):
        shape, dtype = source.shape(), source.pick(DTYPES)
        a, b, c = (source.pair(each, is_tame=True) for each in (shape, *map(source.broadcastable, [shape] * 2)))
        agree(lambda xp, x, dtype=dtype: abs(x).astype(dtype), a)
        agree(lambda xp, x, y, z: xp.where(x, y, z), a, b, c)
        agree(lambda xp, x, y: xp.clip(x, y, 1), a, b)
        agree(lambda xp, x, y: xp.isclose(x, y, atol=1), a, b)
        assert (lp.allclose(a[1], b[1]), lp.array_equal(a[1], a[0])) == (np.allclose(a[0], b[0]), True)
    agree(lambda xp, x: xp.round(x, 1), source.pair((30,), np.float32))
    agree(lambda xp, x: x.astype(np.int8), source.pair((30,), np.uint64))


@pytest.mark.parametrize("name", "sum prod min max argmin argmax any all mean var count_nonzero cumsum cumprod".split())
def test_reductions(compiled, name):
    source = Source(list(name.encode()))
    for _ in range(8 * ROUNDS):
        shape = list(source.shape())
        if shape and "prod" not in name and source.random.random() < 0.5:
            shape[source.random.integers(len(shape))] = source.pick([17, 65, 300, 1000])
        axis = source.pick([None, *range(-len(shape), len(shape))])
        if "cum" not in name and "arg" not in name and source.random.random() < 0.3:
            axis = tuple(axis for axis in range(len(shape)) if source.random.random() < 0.6)
        options = {} if "cum" in name else {"keepdims": source.pick([False, True])}
        is_tame = name not in ("min", "max", "argmin", "argmax", "any", "all")
        pair = source.pair(tuple(shape), source.pick([d for d in DTYPES if not is_tame or d != np.float16]), is_tame)
        ulps = 200 if name in ("mean", "var") else 0
        agree(
            lambda xp, x, axis=axis, options=options: getattr(xp, name)(x, axis, **options),
            pair,
            context=axis,
            ulps=ulps,
        )


@pytest.mark.parametrize("length", [16384, 16385, 3 * 16384 + 257])
def test_long_reductions_and_scans(compiled, length):
    pair = Source(length).pair((2, length), np.int32)
    for name in ("sum", "argmax", "cumsum"):
        agree(lambda xp, x, name=name: getattr(x, name)(1), pair)
    agree(lambda xp, x: x.max(0, initial=5), pair)


def test_a_float32_sum_of_a_hundred_million_values_is_accurate(compiled):
    tenth = lp.broadcast_to(lp.asarray(np.float32(0.1)), 10**8)
    assert_allclose(float(tenth.sum()), float(np.float32(0.1)) * 1e8, rtol=1e-6)
    assert_allclose(float(tenth[: 10**6].cumsum()[-1]), 1e5, rtol=1e-6)
    assert float(lp.ones(5000, np.float16).mean()) == 1


@pytest.mark.parametrize("seed", SEEDS)
def test_products(compiled, seed):
    source = Source(seed)
    for _ in range(4):
        stack, (rows, depth, columns) = source.shape(most=2), source.shape(3, 3)
        left, right = (*stack, rows, depth), (*source.broadcastable(stack), depth, columns)
        a, b = (source.pair(source.pick([shape, shape, (depth,)]), is_tame=True) for shape in (left, right))
        agree(lambda xp, x, y: x @ y, a, b)
        agree(lambda xp, x, y: xp.dot(x, y), a, b)
    rows, depth, columns = [(67, 50, 129), (3, 9000, 2), (128, 64, 128), (1, 70_000, 1)][seed % 4]
    agree(
        lambda xp, x, y: x @ y, *(source.pair(shape, np.float32, True) for shape in ((rows, depth), (depth, columns)))
    )


def random_key(source, shape):
    """The parts of a key, each as a pair for the host and the device."""
    parts, axis, shared = [], 0, source.shape(1, 2)
    while axis < len(shape) and source.random.random() < 0.85:
        extent, kind = shape[axis], source.pick(["int", "slice", "array", "array", "mask", "new", "..."])
        axis += kind != "new"
        if kind == "mask":
            more = source.random.integers(min(2, len(shape) - axis + 1))
            parts.append(source.pair(shape[axis - 1 : axis + more], bool))
            axis += more
        elif kind == "array":
            places = source.random.integers(
                -extent, extent + source.pick([0] * 9 + [1]) or 1, source.broadcastable(shared) or 1
            )
            parts.append(
                (places, source.pick([lp.asarray, np.asarray, np.ndarray.tolist])(places) if places.size else places)
            )
        else:
            plain = {
                "int": extent // 2 - 1,
                "slice": slice(source.pick([None, 1]), None, source.pick([1, -2])),
                "new": None,
                "...": ...,
            }
            parts.append((plain[kind],) * 2)
    return parts


@pytest.mark.parametrize("seed", SEEDS)
def test_indexing_and_assignment(compiled, seed):
    source = Source(seed)
    for _ in range(40):
        shape = tuple(extent or 2 for extent in source.shape(1))
        parts, pair = random_key(source, shape), source.pair(shape, source.pick(["i1", "f4", "c16"]), is_tame=True)
        keys = {module: tuple(part[side] for part in parts) for side, module in enumerate((np, lp))}
        agree(lambda xp, x, keys=keys: x[keys[xp]], pair, context=keys[np])
        is_scalar = source.pick([True, False])

        def assign(xp, x, keys=keys, is_scalar=is_scalar):
            selected = xp.asarray(x[keys[xp]])
            x[keys[xp]] = 9 if is_scalar else xp.arange(selected.size).reshape(selected.shape) % 100
            return x

        agree(assign, pair, context=keys[np])


SHAPING = [
    lambda xp, a: a.reshape(4, -1),
    lambda xp, a: a.reshape((6, 4), order="F"),
    lambda xp, a: a.reshape(5, 5),
    lambda xp, a: a.T.flatten(),
    lambda xp, a: a.transpose(1, 2, 0).copy(),
    lambda xp, a: xp.moveaxis(xp.flip(a, 1), 0, 2),
    lambda xp, a: xp.expand_dims(a, 1).squeeze().swapaxes(0, 1),
    lambda xp, a: xp.swapaxes(a, 0, 5),
    lambda xp, a: xp.concatenate([a, a[:, :1] > 0, np.ones((2, 2, 4), np.float32)], 1),
    lambda xp, a: xp.concatenate([a, a[0]], None),
    lambda xp, a: xp.concatenate([a, a[0]]),
    lambda xp, a: xp.stack([a, -a], -1),
    lambda xp, a: xp.vstack([a[0, 0], a[1]]),
    lambda xp, a: xp.hstack([a[0], a[1]]),
    lambda xp, a: xp.asarray([a[0], a[1]]),
    lambda xp, a: xp.roll(a, (1, -5), (0, 2)) + xp.roll(a, 3),
    lambda xp, a: xp.diff(a, 2, 1),
    lambda xp, a: xp.meshgrid(a[0, 0], a[0, :, 0])[1],
    lambda xp, a: (a * 1j + 2).imag + a.real + a.imag,
    lambda xp, a: a.copy().view(np.uint8),
    lambda xp, a: a.trace(1) + a.diagonal().sum(),
    lambda xp, a: xp.stack(xp.nonzero(a > 0)),
    lambda xp, a: xp.take(a, [[2, 0], [-1, 1]], 1),
    lambda xp, a: xp.ptp(a // 4, 1) + a.std(1).astype(bool),
    lambda xp, a: np.sum(np.where(a > 0, a, 0), axis=(0, 2)) * np.size(a),
    lambda xp, a: xp.eye(3, 5, 1, np.int8, "F") + xp.identity(5)[:3],
    lambda xp, a: xp.linspace(-1, 7.3, 1001),
    lambda xp, a: xp.linspace(0, 1, 10, endpoint=False, dtype=np.float32),
    lambda xp, a: xp.linspace(-5, 5, 4, dtype=int),
    lambda xp, a: xp.arange(250, 3, -7, dtype=np.uint8),
    lambda xp, a: xp.full_like(a, 3.7) + xp.zeros_like(a, shape=4),
]


@pytest.mark.parametrize("index", range(len(SHAPING)))
def test_shaping_and_construction(device, index):
    agree(SHAPING[index], Source(index).pair((2, 3, 4), np.int16))


def test_views_share_memory_and_orders_are_kept(device):
    a = lp.zeros((3, 4), np.int32, order="F")
    a.T.reshape(-1)[::5][...] = 1
    assert a.sum() == 3 and all(
        each.flags.f_contiguous for each in (a + a, lp.ones_like(a), a.astype(float), a.copy("K"))
    )
    assert lp.empty_like(a, order="C").flags["C"] and lp.asarray(np.ones((2, 3)), order="F").flags["F"]
    with pytest.raises(ValueError, match="read-only"):
        lp.broadcast_to(a, (2, 3, 4))[0] = 1


def test_what_is_missing_says_so():
    a = lp.ones(3)
    for attempt in (
        lambda: np.unwrap(a),
        lambda: np.linalg.tensorinv(a),
        lambda: np.modf(a),
        lambda: np.subtract.reduce(a),
    ):
        with pytest.raises(TypeError, match=r"lapilli has no `[\w.]+`.*lp.asnumpy"):
            attempt()
    with pytest.raises(AttributeError, match="lapilli has no `polyfit`"):
        lp.polyfit  # noqa: B018


def test_an_array_with_no_axes_serves_as_a_number(device):
    total = lp.arange(5).sum()
    assert (f"{total:03d} {total} {total / 4:.1f}", "abcdefghijk"[total], round(total / 3, 1), 3 in lp.arange(5)) == (
        "010 10 2.5",
        "k",
        3.3,
        True,
    )
    with pytest.raises(ValueError, match="ambiguous"):
        bool(lp.ones(2))


def test_the_packages_functions_work_in_kernels(device):
    @lp.kernel
    def lengths(x, out):
        out[lp.global_id(0)] = lp.sqrt(lp.sum(lp.square(x[lp.global_id(0)])))

    out = lp.empty(2)
    lengths.forall(2)(lp.asarray([[3.0, 4], [5, 12]]), out)
    assert out.tolist() == [5, 13]


def test_philox_gives_its_published_answers(compiled):
    words = [np.uint64(word) for word in (0x85A308D3_243F6A88, 0x03707344_13198A2E, 0x299F31D0_A4093822)]
    with np.errstate(over="ignore"):
        assert lp.random.philox(*words) == (0x94FDCCEB_D16CFE09, 0x24126EA1_5001E420)


def test_random_streams_are_seeded_and_the_same_on_every_device():
    def draws(seed, **placement):
        random = lp.random.default_rng(seed)
        return [
            random.random(9, **placement).tolist(),
            random.uniform(-2, [1, 2, 3], (2, 3), np.float32, **placement).tolist(),
            random.integers(-100, 100, 9, np.int8, **placement).tolist(),
            random.integers(0, 2**64, 3, np.uint64, **placement).tolist(),
            random.integers(3 << 61, size=9, **placement).tolist(),
        ]

    assert draws(1) == draws(1) == draws(1, device="sim") != draws(2)
    lp.random.seed(5)
    first, second = lp.random.rand(3, 2), lp.random.rand(3, 2)
    lp.random.seed(5)
    assert lp.array_equal(lp.random.random((3, 2)), first) and not lp.array_equal(first, second)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_random_distributions(compiled, dtype):
    random, count = lp.random.default_rng(0), 200_000
    uniform, normal = random.uniform(2, 4, count, dtype).asnumpy(), random.normal(1, 2, count, dtype).asnumpy()
    assert uniform.dtype == normal.dtype == dtype and 2 <= uniform.min() < uniform.max() <= 4
    assert_allclose(np.quantile(uniform, [0.1, 0.5, 0.9]), [2.2, 3, 3.8], atol=0.01)
    assert_allclose(np.quantile((normal - 1) / 2, [0.02275, 0.5, 0.84134]), [-2, 0, 1], atol=0.02)
    assert_array_equal(
        np.round(np.bincount(random.integers(1, 6, count, endpoint=True).asnumpy()) / count * 6, 1), [0] + [1] * 6
    )


@pytest.mark.parametrize(
    "number_of",
    [
        np.sum,
        np.argmax,
        lambda a: a @ a,
        lambda a: a.max() * 2,
        lambda a: np.abs(a.min()),
        lp.dpjit(lambda a: -a.sum()),
    ],
)
def test_an_update_replaces_a_result_with_no_axes_as_it_does_numpys_scalar(device, number_of):
    for _ in range(2):
        first = second = number_of(lp.asarray([1, 2]))
        second += 0.5
        assert second.item() == first.item() + 0.5


def test_an_update_changes_an_array_that_was_made_with_no_axes(device):
    total = alias = lp.zeros(())
    np.sum(lp.ones(2), out=total)
    alias += 1
    assert total.item() == 3
