"""Programs that break what an optimisation would like to assume."""

import numpy as np
import pytest

import lapilli as lp
from support import define, once, run_script


@pytest.mark.parametrize("groups, size", [(33, 8), (5, 24), ((9, 5), (8, 4))])
def test_a_coarsened_launch_in_groups_runs_only_its_own_work_items(compiled, groups, size):
    @lp.kernel
    def mark(out):
        x, y = lp.global_id(0), lp.global_id(1)
        if y < out.shape[0] and x < out.shape[1]:
            out[y, x] += 1

    width, height = [*np.multiply(groups, size).flat, 1][:2]
    whole = lp.zeros((height + 64, 2048), np.float32)
    mark[groups, size](whole[:height, :width])
    assert np.array_equal(whole.asnumpy(), np.pad(np.ones((height, width)), ((0, 64), (0, 2048 - width))))


@pytest.mark.parametrize("count", [36, 37, 39])
def test_the_last_tile_of_a_ragged_launch_follows_each_branch(compiled, count):
    @lp.kernel
    def by_position(rows, weights, out):
        i = lp.global_id(0)
        row = rows[i // 3]
        if i % 3:
            row = rows[-1 - i // 3][::-1]
            out[i] += 100
        for j in range(weights.size):
            out[i] += row[j] * weights[j]

    @lp.kernel
    def by_data(rows, weights, out):
        i = lp.global_id(0)
        total = 0.0
        for j in range(weights.size):
            total += rows[i // 3, j] * weights[j]
        while out[i] < total:
            out[i] += 64

    rows, weights = np.arange(13.0 * 6).reshape(13, 6), np.arange(6.0)
    for kernel in by_position, by_data:
        got, expected = np.zeros(count), np.zeros(count)
        kernel.forall(count)(rows, weights, got)
        lp.kernel_api.call_kernel(kernel, lp.Range(count), rows, weights, expected)
        assert got.tolist() == expected.tolist()


def test_a_variant_is_not_reused_for_a_loop_that_starts_below_zero(compiled):
    @lp.kernel
    def shrink(x, out):
        while x > 9999:
            x -= 7000
        out[0], out[1] = x // 1000, x % 1000

    out = np.zeros(2, np.int64)
    for start, rest in (30_500, 9500), (-5001, -5001), (0, 0), (-(2**40), -(2**40)):
        shrink.forall(1)(start, out)
        assert out.tolist() == list(divmod(rest, 1000))


def test_a_chain_of_views_stops_at_its_first_bad_link(compiled):
    def follow(table, steps, out):
        row = table[0]
        for _ in range(steps):
            row = table[row[0]]
        out[0] = row[1]

    table, out = np.array([[1, 10], [-1, 20], [2**44, 30], [-3, 40]]), np.zeros(1, np.int64)
    once(follow, table, 6, out)
    assert out[0] == 40
    table[3, 0] = 2
    with pytest.raises(IndexError, match=str(2**44)):
        once(follow, table, 9, out)


def _by_subgroup(values, combine):
    size = lp.get_device().subgroup_size
    return combine(np.reshape(values, (-1, size)), axis=1).repeat(size).tolist()


def test_lanes_stay_together_in_a_loop_that_each_starts_elsewhere(device):
    @lp.kernel
    def windows(starts, x, out):
        i = lp.global_id(0)
        best = 0
        for j in range(starts[i], starts[i] + 9):
            best += lp.subgroup.max(x[j])
        out[i] = best

    starts, x, out = np.arange(64) - 2, np.arange(90) * 37 % 23, np.zeros(64, np.int64)
    windows[1, 64](starts, x, out)
    assert out.tolist() == np.sum([_by_subgroup(x[starts + j], np.max) for j in range(9)], axis=0).tolist()


def _leaves_by_break(key):
    for turn in range(4):
        if turn == key:
            count = lp.subgroup.sum(1)
            break
    return count


def _leaves_by_return(key):
    while True:
        if lp.subgroup.min(key) == key:
            return lp.subgroup.ballot_count(True)


def _leaves_by_flag(key):
    done, turn, count = False, 0, 0
    while not done:
        if turn == key:
            count, done = lp.subgroup.sum(1), True
        turn += 1
    return count


def _leaves_two_loops(key):
    for outer in range(key + 1):
        for inner in range(2):
            if 2 * outer + inner == key:
                return lp.subgroup.sum(1)
    return -1


@pytest.mark.parametrize("count", [_leaves_by_break, _leaves_by_return, _leaves_by_flag, _leaves_two_loops])
def test_the_code_before_an_exit_sees_only_the_lanes_of_its_own_iteration(device, count):
    @lp.kernel
    def peers(keys, out):
        out[lp.global_id(0)] = count(keys[lp.global_id(0)])

    out = np.zeros(64, np.int64)
    peers[1, 64](np.arange(64) % 4, out)
    assert out.tolist() == [lp.get_device().subgroup_size // 4] * 64


def test_a_shuffle_from_a_lane_that_is_absent_gives_the_own_value(device):
    @lp.kernel
    def pull(out):
        t = lp.local_id(0)
        if t != 1:
            out[t] = lp.subgroup.shuffle_down(np.float32(t + 10), 1)

    out = np.zeros(4)
    pull[1, 4](out)
    assert out.tolist() == [10, 0, 13, 13]


def test_lanes_go_on_after_an_arm_that_ends_in_a_loop(device):
    @lp.kernel
    def tally(bins, total, out):
        i = lp.global_id(0)
        if i % 3:
            lp.atomic.add(total, bins[i], 1)
        out[i] = i

    total, out = np.zeros(2, np.int64), np.zeros(40, np.int64)
    tally.forall(40)(np.arange(40) % 2, total, out)
    assert (total.tolist(), out.tolist()) == ([13, 13], list(range(40)))


@pytest.mark.parametrize("scope", list(lp.MemoryScope)[2:])
def test_a_barrier_of_any_scope_holds_the_group(device, scope):
    @lp.kernel
    def rotate(item, scratch, out):
        t = item.get_local_id(0)
        scratch[t] = t * t
        lp.group_barrier(item.get_group(), scope)
        out[t] = scratch[(t + 40) % 96]

    out = np.zeros(96, np.int64)
    lp.call_kernel(rotate, lp.NdRange(96, 96), lp.zeros(96, np.int64), out)
    assert out.tolist() == np.roll(np.arange(96) ** 2, -40).tolist()


def _slide(into, source):
    into[:-1] = source[1:]


def _doubled(v):
    return v + v


def _fibonacci(turns, out):
    a, b = np.array((0, 1, 2)), np.ones(3, np.int64)
    for _ in range(turns):
        b += 1
        a, b = b, _doubled(a) + b[::-1]
    out[:] = a + b


def _sliding(turns, out):
    source, into = np.array((5, 6, 7)), np.ones(3, np.int64)
    for _ in range(turns):
        _slide(into[::-1], source[::-1])
        source = into
    out[:] = into


@pytest.mark.parametrize("function", [_fibonacci, _sliding])
def test_private_arrays_that_go_round_a_loop(device, function):
    got, expected = np.zeros(3, np.int64), np.zeros(3, np.int64)
    for turns in range(5):
        once(function, turns, got)
        function(turns, expected)
        assert got.tolist() == expected.tolist()


def test_the_host_finishes_a_long_computation_on_scalars(compiled):
    def remainders(x, y):
        total = 0.0
        for k in (1.0, 3.0, 5.0, 7.0, 9.0, 11.0, 13.0, 15.0, 17.0, 19.0, 21.0, 23.0) * 4:
            total += x % (y * k)
        return total

    def store(x, y, out):
        out[0] = remainders(x, y)

    out = np.zeros(1)
    once(store, 1e308, 3e-308, out, inline_threshold=0, fma=False)
    assert out[0] == remainders(1e308, 3e-308)


def test_subnormal_floats_are_kept(device):
    def compute(x, out):
        a, b = x[0], x[1]
        out[0], out[1], out[2], out[3] = a * 2, a * 3 + b, a / b, np.sqrt(a)
        out[4], out[5], out[6], out[7] = a > 0, np.ceil(a), np.sin(a), np.float64(a) * 1e30

    x, got, expected = np.array([1e-40, 3e-41], np.float32), np.zeros(8, np.float32), np.zeros(8, np.float32)
    once(compute, x, got)
    compute(x, expected)
    assert got.tolist() == expected.tolist()


@pytest.mark.parametrize(("test", "last"), [("left > 0", "pass"), ("True", "if left == 0: return")])
def test_a_loop_before_a_break_sees_only_the_lanes_of_that_iteration(device, test, last):
    count = define(f"""
def count(out, rounds):
    lane, iteration = lp.local_id(0), 0
    while True:
        if iteration >= lane % 4:
            left = rounds
            while {test}:
                left -= 1
                out[lane] = lp.subgroup.ballot_count(True)
                {last}
            break
        iteration += 1
""")["count"]
    out = lp.zeros(8, np.int32)
    lp.kernel(count)[1, 8](out, 2)
    assert out.tolist() == [2] * 8


def test_atomics_on_a_part_of_each_element_reach_the_last_one(compiled):
    @lp.kernel
    def count(cells, z, table):
        i = lp.global_id(0)
        lp.atomic.add(cells["hits"], i % 4, 1)
        lp.atomic.add(z.imag, i % 4, 1.0)
        lp.atomic.add(table[0].bins, i, 1)

    cells, z = np.zeros(4, [("id", "i4"), ("hits", "i4")]), np.zeros(4, np.complex64)
    table = np.zeros(1, [("bins", "i4", (8192,))])
    count.forall(8192)(cells, z, table)
    assert cells.tolist() == [(0, 2048)] * 4 and z.tolist() == [2048j] * 4 and (table["bins"] == 1).all()


def test_groups_with_equal_shared_arrays_load_different_elements_atomically(device):
    @lp.kernel
    def pick(out):
        tens, t = lp.shared.array(8, np.int32), lp.local_id(0)
        tens[t] = 10 * t
        lp.barrier()
        out[lp.global_id(0)] = lp.AtomicRef(tens, lp.group_id(0), address_space=lp.AddressSpace.LOCAL).load()

    out = np.zeros(64, np.int32)
    pick[8, 8](out)
    assert out.tolist() == (np.arange(64) // 8 * 10).tolist()


def test_groups_are_kept_for_an_atomic_whose_scope_is_the_group():
    @lp.kernel
    def count(totals):
        lp.AtomicRef(totals, lp.global_id(0) // 24, memory_scope=lp.MemoryScope.WORK_GROUP).fetch_add(1)

    totals = np.zeros(64, np.int32)
    count[64, 24](totals)
    assert (totals == 24).all() and "that are neighbours" not in count.types()


def test_tuning_does_not_take_a_kernel_past_the_iterations_that_a_driver_allows(tmp_path):
    source = """
    @lp.kernel
    def count(turns):
        i, done = lp.group_id(0) * 8 + lp.local_id(0) % 8, 0
        while done * done < turns[i]:
            done += 1
        turns[i] = done + lp.local_id(0)

    turns = np.full(64, 30_000**2)
    count[8, 8](turns)
    print(turns.min())
    """
    assert run_script(tmp_path, source, LAPILLI_SATURATION="").stdout == "30000\n"


def test_code_grows_in_proportion_to_a_chain_of_branches_or_a_recurrence():
    def lines(count):
        arms = "".join(
            f"    {'el' * bool(arm)}if lp.group_id(0) == {arm}:\n        out[i] += x[{arm}]\n" for arm in range(count)
        )
        kernel = define(f"""
@lp.kernel
def chain(x, out, n):
    i = lp.global_id(0) + lp.local_id(0) * n
    for j in range(x.size):
        a, b = j * n, j * n
        for _ in range({count}):
            a, b = a + b, a
        out[i] += x[a]
{arms}""")["chain"]
        return len(str(kernel.llvm_ir(lp.NdRange((512,), (8,)), lp.zeros(64), lp.zeros(512), 0)).splitlines())

    assert lines(48) < 6 * lines(12)


def test_a_float16_is_rounded_though_it_is_read_again_at_once(compiled):
    @lp.kernel
    def twice(halves, x):
        i = lp.global_id(0)
        halves[i] += x[i]
        halves[i] += x[i]
        x[i] = np.float16(x[i])

    halves, x = np.linspace(1, 9, 64, dtype=np.float16), np.linspace(0.1, 0.3, 64, dtype=np.float32)
    expected = ((halves + x).astype(np.float16) + x).astype(np.float16), x.astype(np.float16)
    twice.forall(64)(halves, x)
    assert (halves == expected[0]).all() and (x == expected[1]).all()
