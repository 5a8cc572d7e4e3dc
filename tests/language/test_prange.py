"""A `prange` loop gives what the same loop gives in NumPy: in parallel where that is safe, and serially where not."""

import random
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lapilli as lp
from lapilli import dpjit, prange
from support import define

N = 24
HELPERS = """
def put(row, at, value):
    row[at] = value

def bump(array, at):
    array[at] += 1

def flat(row, column, width=4):
    return row * width + column
"""


def arrays(dtype=np.int64):
    """`x` and `m` are for writing. `k` repeats, `p` is a permutation, and `starts` ascends."""
    rng = np.random.default_rng(0)
    return {
        "x": rng.integers(1, 9, 4 * N).astype(dtype),
        "m": rng.integers(1, 9, (N, N)).astype(dtype),
        "v": rng.integers(1, 3, N).astype(dtype),
        "k": rng.integers(-3, 3, N),
        "p": rng.permutation(N),
        "starts": np.sort(rng.integers(0, 4 * N, N + 1)),
    }


def loop(body, bounds="n"):
    lines = "".join(f"\n        {line}" for line in body.split("\n"))
    return define(f"{HELPERS}\ndef f(x, m, v, k, p, starts, n={N}):\n    for i in lp.prange({bounds}):{lines}")["f"]


def is_parallel(function, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*args)
    return not any("runs serially" in str(warning.message) for warning in caught)


def compare(function, host):
    """Checks the result against NumPy's, and gives whether the loop ran in parallel."""
    on_device = [lp.asarray(array) for array in host.values()]
    was_parallel = is_parallel(dpjit(function), *on_device)
    function(*host.values())
    for got, expected in zip(on_device, host.values(), strict=True):
        assert_array_equal(got.asnumpy(), expected)
    return was_parallel


@pytest.mark.parametrize(
    "body",
    [
        "x[i] += v[i]; x[i] //= 2",
        "x[2 * i] = x[2 * i + 1]",
        "x[i + n] = x[i]",
        "x[-1 - i] *= 3",
        "if i > 0: m[i - 1, 0] = v[i]",
        "x[(i + 5) % n] = i",
        "m[i // 5, i % 5] = i",
        "x[4 * i : 4 * i + 4] = v[i]",
        "for j in range(4): x[j * n + i] //= 2",
        "for j in range(4): put(x, flat(i, j), i)",
        "for j in range(4 * i, min(4 * i + 4, 90)): x[j] = i",
        "for j, w in enumerate(v): m.T[i, j] = w + i",
        "row = m[i]\nfor j in range(1, n): row[j] += row[j - 1]",
        "own = np.zeros(3, np.int64); own[k[i]] += 1; x[i] = own.argmax()",
        "x[p[i]] = x[p[i]] // 2 + i",
        "for j in range(starts[i], starts[i + 1]): x[j] = i",
        "x[k[i]] = 0",
        "x[i + k[3]] = i",
        "for j in range(i): m[i, j] = m[j, i] = i - j",
        "for j in range(i, n): m[i, j] = m[j, i] = i - j",
        "m.flat[i * 7] = np.int32(i); x[np.int32(i)] = x.dtype.type(i)",
    ],
)
def test_iterations_that_cannot_meet_are_parallel_and_need_no_atomic(cpu, body, monkeypatch):
    monkeypatch.setattr("lapilli._arrays.dpjit.atomics.can_replace", lambda update, dtype: False)
    assert compare(loop(body), arrays())


@pytest.mark.parametrize(
    "body",
    [
        "x[k[i]] += v[i]; x[k[i] + 1] -= 1",
        "x[0] = v[i] + x[0]",
        "x[int(k[i])] = x[int(k[i])] * v[i]",
        "x[k[i]] = min(x[k[i]], 9 - i); m[0, k[i]] = max(m[0, k[i]], 2**40 * (i - n))",
        "m[k[i]] = np.maximum(m[k[i]], v * i)",
        "m[k[i], 2:5] += v[i]; x[i : i + 3] += v[:3]",
        "m[:2] -= v; row = x[:n]; row += v[i]",
        "for j in lp.prange(n): x[j] += m[i, j]",
        "x[k[i]] += (\n    v[i] > 1\n); m[i, 0] = i",
    ],
)
def test_updates_that_may_meet_are_atomic(device, body):
    assert compare(loop(body), arrays())


@pytest.mark.parametrize(
    "body",
    [
        "x[i + 1] += x[i]",
        "x[k[i]] = i",
        "x[i // 2] = i",
        "x[k[i]] += 1; v[i] = x[0]",
        "x[k[i]] += 1; x[0] *= 2",
        "x[k[i]] -= 0.5",
        "x[k[i]] = i - x[k[i]]",
        "if i > x[0]: x[0] += 2",
        "bump(x, k[i])",
        "row = m[0] if i % 2 else m[i]; put(row, 0, i)",
        "at = i\nwhile at > 3: at -= 3\nx[at] = i",
        "for row in m[:2]: row[0] = i",
        "m[i] = m[i - 1]",
        "for j in lp.prange(x[0]): m[i, j] = 0; x[0] = 1",
        "for j in range(n): m[i, j] = m[j, i] = i - j",
        "x[i + k[3]] = i; k[3] = -i",
        "p[i] = 0; x[p[i]] = i",
        "for j in range(p[i // 2], p[i // 2 + 1]): x[j] = i",
    ],
)
def test_other_conflicts_make_the_loop_serial(compiled, body):
    assert not compare(loop(body), arrays())


@pytest.mark.parametrize("dtype", "? i1 u2 i4 u4 u8 f2 f4 f8 c8 c16".split())
def test_updates_of_every_dtype(compiled, dtype):
    kind = np.dtype(dtype).kind
    operators = {"b": "|^", "f": "/*", "c": "-*"}.get(kind, "|^")
    for body in (f"x[k[i]] += v[i]; m[0, k[i]] {operators[0]}= v[i]", f"x[k[i]] {operators[1]}= v[i]"):
        compare(loop(body), arrays(dtype))


def test_atomic_extremes_treat_nans_as_python_and_numpy_do(device):
    for update in ("min(x[k[i]], v[i])", "np.minimum(v[i], x[k[i]])", "max(v[i], x[k[i]])"):
        host = arrays(np.float32)
        host["v"][[3, 11]] = host["x"][1] = np.nan
        assert compare(loop(f"x[k[i]] = {update}"), host) is not update.startswith("max")


def test_the_schedule_follows_aliases_and_values_from_call_to_call(device):
    def shift(out, a, by):
        for i in prange(8):
            out[i + by] = a[i] + 1

    fast = dpjit(shift)
    for views, by, expected in [
        (lambda a: (a[:9], a[9:]), 1, True),
        (lambda a: (a[:9], a[9:]), 0, True),
        (lambda a: (a, a), 0, True),
        (lambda a: (a, a), 1, False),
        (lambda a: (a[1:], a), 0, False),
        (lambda a: (a[::2], a[1::2]), 0, True),
    ]:
        shift(*views(serial := np.zeros(20)), by)
        for a in (lp.zeros(20), np.zeros(20)):
            assert is_parallel(fast, *views(a), by) is expected
            assert a.tolist() == serial.tolist()


def test_captured_arrays_and_fields_are_followed(compiled):
    module = define("""
        @lp.dpjit
        def step(bodies):
            for i in lp.prange(bodies.size):
                for j in range(bodies.size):
                    bodies[i]["v"] += bodies[j]["x"]
                history[i * STRIDE] = i
            for i in lp.prange(bodies.size):
                bodies[i // 2]["v"] += 1
    """)
    bodies, module["history"] = lp.asarray(np.ones(4, [("x", "i4"), ("v", "i4")])), lp.zeros(4, int)
    for module["STRIDE"] in (1, 0):
        assert is_parallel(module["step"], bodies) is bool(module["STRIDE"])
    assert (bodies["v"].tolist(), module["history"].tolist()) == ([13, 13, 9, 9], [3, 1, 2, 3])


def test_an_index_from_an_explicit_atomic_belongs_to_its_iteration(device):
    @dpjit
    def compact(a, count, out):
        for i in prange(a.size):
            if a[i] % 2:
                out[lp.atomic.add(count, 0, 1)] = a[i]

    assert is_parallel(compact, lp.arange(8), lp.zeros(1, int), out := lp.zeros(4, int))
    assert sorted(out.tolist()) == [1, 3, 5, 7]
    assert not is_parallel(dpjit(loop("x[lp.atomic.add(v, 0, 1) % 2] = i")), *arrays().values())


@pytest.mark.parametrize("columns", [4, 100_000])
def test_an_inner_prange_sums_into_an_element(compiled, columns):
    @dpjit
    def row_sums(a, out):
        for i in prange(a.shape[0]):
            for j in prange(a.shape[1]):
                out[i] += a[i, j]

    assert is_parallel(row_sums, lp.ones((2, columns), np.int32), out := lp.zeros(2, np.int32))
    assert out.tolist() == [columns] * 2


def test_a_long_serial_loop_says_why_and_keeps_its_reductions(compiled):
    @dpjit
    def running(a):
        total, last = 0, 0.0
        for i in prange(1, a.size):
            a[i] += a[i - 1]
            total += a[i]
            last = max(np.nan if i == 5 else 1 / i, last)
        return total, last

    with pytest.warns(RuntimeWarning, match=r"runs serially.*write `max\(last, x\)`") as caught:
        assert running(lp.ones(70_000, int)) == running.py_func(np.ones(70_000, int))
    assert caught[0].filename == __file__


def test_an_atomic_update_reports_its_own_line(compiled):
    with pytest.raises(IndexError, match=r"out of bounds.*\n.*line 12, in f\n.*x\[k\[i\] \* 99") as fault:
        dpjit(loop("x[k[i] * 99] += 1"))(*arrays().values())
    assert "lapilli/" not in str(fault.value)


def random_body(rng):
    def index():
        a, b, c = rng.choice([0, 1, 1, 1, 2, -1]), rng.choice([0, 0, 1, -1, 3]), rng.randint(-3, 3)
        plain = f"{a} * i + {b} * j + {c}"
        return rng.choice(
            [
                plain,
                plain,
                "i",
                "j",
                "i + k[1]",
                f"({plain}) % 5",
                f"({plain}) // 2",
                f"min({plain}, 4)",
                "p[i]",
                "k[i]",
            ]
        )

    def place():
        first, second = index(), index()
        return rng.choice([f"x[{first}]", f"m[{first}, {second}]", f"m.T[{first}][{second}]", f"x[::-2][{first}]"])

    def statement():
        target = place()
        return rng.choice(
            [f"{target} = i + j", f"{target} += i", f"{target} = {place()} + i", f"{target} = {target} // 2 + i"]
        )

    inner = rng.choice(["range(1)", "range(2)", "lp.prange(2)", "range(i % 2, 2)", "range(i)", "range(i, 3)"])
    return f"for j in {inner}: " + "; ".join(statement() for _ in range(rng.choice([1, 1, 2])))


def test_random_loops_give_the_serial_result_and_never_race(cpu):
    rng, parallel = random.Random(1), 0
    for _ in range(40):
        function = loop(random_body(rng), rng.choice(["5", "1, 5, 2", "4, -1, -1"]))
        if compare(function, arrays()):
            parallel += 1
            with lp.check():
                dpjit(function)(*arrays().values())
    assert parallel > 10


@pytest.mark.parametrize("shape", [(1, 1, 3_000_001), (3, 700, 300), (1000, 500, 1)])
def test_a_reduction_is_repeatable_and_its_memory_is_bounded(compiled, shape, monkeypatch):
    @dpjit
    def sums(a):
        total, count = 0.0, 0
        for i in prange(a.shape[0]):
            for j in prange(a.shape[1]):
                for k in prange(a.shape[2]):
                    total += a[i, j, k]
                    count += i + j + k
        return total, count

    host = np.random.default_rng(0).random(shape, np.float32)
    a, sizes, allocate = lp.asarray(host), [], lp._jit.memory.allocate
    monkeypatch.setattr(lp._jit.memory, "allocate", lambda size, *rest: sizes.append(size) or allocate(size, *rest))
    total, count = sums(a)
    assert (total, count) == sums(a) and count == sum(np.indices(shape, sparse=True)).sum()
    assert_allclose(total, host.sum(dtype=float), rtol=1e-6)
    assert max(sizes) <= 2 << 20


def test_reductions_have_the_types_and_effects_of_pythons(device):
    def tally(a, box):
        count, weight, least = 0, 0.0, 0.1
        for i in prange(a.size):
            count += 1
            weight += i / 2
            box += a[i]
            least = min(least, a[i])
        return type(count), type(weight), (a * weight).dtype, float(least)

    a, box = np.float32([1, 2, 3]), lp.zeros(())
    assert dpjit(tally)(lp.asarray(a), box) == tally(a, np.zeros(())) and float(box) == 6


def test_a_helper_cannot_capture_a_variable_of_the_loop():
    @dpjit
    def stale(a):
        i = 0

        def current():
            return i

        for i in prange(a.size):
            a[i] = current()

    with pytest.raises(lp.CompileError, match="assigns `i`, so a helper cannot capture it"):
        stale(lp.zeros(2))


def test_a_variable_that_is_unset_is_an_error_only_where_it_is_read(device):
    @dpjit
    def scale(a, is_set, is_used):
        if is_set:
            factor, table = 2.0, a.copy()
        for i in prange(a.size):
            a[i] = table[i] * factor if is_used else a[i] + 1

    a = lp.ones(2)
    scale(a, False, False)
    scale(a, True, True)
    assert a.tolist() == [4, 4]
    with pytest.raises(UnboundLocalError, match="table"):
        scale(a, False, True)
        lp.synchronize()
