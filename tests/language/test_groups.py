"""Ids, barriers, local memory, atomics and subgroups, on a device and in the simulator."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lapilli as lp
from lapilli import AtomicRef, MemoryOrder, MemoryScope, NdRange, Range, call_kernel, kernel, subgroup

pytestmark = pytest.mark.usefixtures("device")

ATOMIC_DTYPES = [np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64]


@pytest.mark.parametrize("shape", [(300,), (5, 37), (3, 4, 5)])
def test_item(shape):
    @kernel
    def record(item, out):
        row = out[item.get_linear_id()]
        for dimension in range(item.dimensions):
            row[dimension], row[3 + dimension] = item.get_id(dimension), item.get_range(dimension)
        row[6] = item.get_linear_range()

    out, ndim = np.zeros((np.prod(shape), 7), int), len(shape)
    call_kernel(record, Range(*shape), out)
    assert out[:, :ndim].tolist() == [list(index) for index in np.ndindex(shape)]
    assert (out[:, 3 : 3 + ndim] == shape).all() and (out[:, 6] == len(out)).all()


def test_nd_item_and_group():
    @kernel
    def record(item, out):
        group = item.get_group()
        out[item.get_global_id(0), item.get_global_id(1)] = (
            item.get_global_linear_id(),
            item.get_local_id(0),
            item.get_local_id(1),
            item.get_local_linear_id(),
            group.get_group_id(0),
            group.get_group_linear_id(),
            group.leader,
            item.get_global_range(1) * 100 + item.get_local_range(0) * 10 + group.get_group_range(1),
            item.get_local_linear_range() * 100 + group.get_group_linear_range() + group.dimensions,
        )

    out = np.zeros((6, 8, 9), int)
    call_kernel(record, NdRange(Range(6, 8), Range(3, 2)), out)
    for i, j in np.ndindex(6, 8):
        local = i % 3 * 2 + j % 2
        assert out[i, j].tolist() == [i * 8 + j, i % 3, j % 2, local, i // 3, i // 3 * 4 + j // 2, local == 0, 834, 610]


def test_cuda_ids_have_axis_0_fastest():
    @kernel
    def record(out):
        out[lp.global_id(2), lp.global_id(1), lp.global_id(0)] = (
            lp.local_id(0),
            lp.group_id(1),
            lp.local_size(0) * 10 + lp.num_groups(1),
        )

    out = np.zeros((1, 6, 8, 3), int)
    record[(2, 3), (4, 2)](out)
    assert out[0].tolist() == [[[x % 4, y // 2, 43] for x in range(8)] for y in range(6)]


def test_the_item_is_left_out_when_the_arguments_fill_every_parameter():
    @kernel
    def number(out):
        out[lp.global_id(1), lp.global_id(0)] = lp.global_id(0)

    out = np.zeros((2, 3), int)
    call_kernel(number, Range(2, 3), out)
    assert out.tolist() == [[0, 1, 2]] * 2


def test_async_launches_give_events():
    @kernel
    def bump(item, x):
        x[item.get_id(0)] += 1

    x = lp.zeros(4, int)
    _, first = lp.call_kernel_async(bump, Range(4), (), x)
    host, second = lp.call_kernel_async(bump, Range(4), [first], x)
    host.wait(), second.wait()
    assert x.tolist() == [2] * 4


@pytest.mark.parametrize("size", [4, 32, 64])
def test_tree_reduction_in_a_local_accessor(size):
    @kernel
    def reduce(item, x, partial, scratch):
        t, group = item.get_local_id(0), item.get_group()
        scratch[t] = x[item.get_global_id(0)]
        stride = scratch.size // 2
        while stride > 0:
            lp.group_barrier(group, MemoryScope.WORK_GROUP)
            if t < stride:
                scratch[t] += scratch[t + stride]
            stride //= 2
        if group.leader:
            partial[group.get_group_id(0)] = scratch[0]

    x, partial = np.arange(128, dtype=np.float32), np.zeros(128 // size, np.float32)
    call_kernel(reduce, NdRange((128,), (size,)), x, partial, lp.LocalAccessor(size, np.float32))
    assert_array_equal(partial, x.reshape(-1, size).sum(1))


def test_shared_arrays_swap_and_pass_to_helpers():
    def blur(source, target, t):
        target[t] = source[t] + source[t - 1]
        lp.syncthreads()

    @kernel
    def smooth(x, scratch):
        t, front, back = lp.local_id(0), lp.shared.array(16, np.int32), scratch[1]
        front[t] = x[t]
        lp.barrier()
        for _ in range(3):
            blur(front, back, t)
            front, back = back, front
        x[t] = front[t]

    x = expected = np.arange(16) ** 2
    for _ in range(3):
        expected = expected + np.roll(expected, 1)
    smooth[1, 16](x, lp.LocalAccessor((2, 16), np.int32))
    assert_array_equal(x, expected)


@pytest.mark.parametrize(
    "dtype", [np.bool_, np.uint8, np.float16, lp.bfloat16, np.complex128, np.dtype([("a", "u1"), ("b", "f8")])]
)
def test_shared_arrays_of_any_dtype(dtype):
    @kernel
    def reverse(x):
        t, staged = lp.local_id(0), lp.shared.array(8, x.dtype)
        staged[t] = x[t]
        lp.barrier()
        x[t] = staged[7 - t]

    x = (np.arange(8) % 3).astype(dtype)
    expected = x[::-1].copy()
    reverse[1, 8](x)
    assert_array_equal(x, expected)


def test_a_barrier_orders_global_memory():
    @kernel
    def rotate(x, y):
        t = lp.local_id(0)
        x[t] = t * t
        lp.barrier()
        y[t] = x[(t + 33) % 64]

    y = np.zeros(64, int)
    rotate[1, 64](np.zeros(64, int), y)
    assert_array_equal(y, np.roll(np.arange(64) ** 2, -33))


def test_lanes_past_the_extent_attend_barriers_and_do_nothing():
    @kernel
    def count(total):
        votes = lp.shared.array(1, np.int32)
        if lp.local_id(0) == 0:
            votes[0] = 0
        lp.barrier()
        lp.atomic.add(votes, 0, 1)
        lp.barrier()
        if lp.local_id(0) == 0:
            lp.atomic.add(total, 0, votes[0])

    total = np.zeros(1, np.int32)
    count.forall(300)(total)
    assert total == [300]


def under_a_branch(x, t):
    if x[t] > 0:
        lp.barrier()


def in_an_uneven_loop(x, t):
    for _ in range(x[t]):
        lp.barrier()


def in_both_arms(x, t):
    if x[t] > 0:
        lp.barrier()
    else:
        lp.barrier()


def after_an_early_return(x, t):
    if x[t] == 0:
        return
    lp.barrier()


def on_different_turns(x, t):
    for turn in range(3):
        if turn != x[t]:
            continue
        lp.barrier()


def before_a_break(x, t):
    turn = 0
    while True:
        lp.barrier()
        if turn == x[t]:
            break
        turn += 1


@pytest.mark.parametrize(
    "wait", [under_a_branch, in_an_uneven_loop, in_both_arms, after_an_early_return, on_different_turns, before_a_break]
)
def test_a_barrier_needs_the_whole_group(wait):
    @kernel
    def run(x, done):
        wait(x, lp.global_id(0))
        done[lp.global_id(0)] = 1

    same_in_each_group, done = np.repeat([0, 2, 1], 40), np.zeros(120, int)
    run[3, 40](same_in_each_group, done)
    assert done.all()
    same_in_each_group[77] = 0
    with pytest.raises(lp.BarrierError, match="only part of the group"):
        run[3, 40](same_in_each_group, done)


@pytest.mark.parametrize(("dtype", "is_shared"), list(itertools.product(ATOMIC_DTYPES, [False, True])))
def test_atomics(dtype, is_shared):
    @kernel
    def update(cells, tickets):
        t = lp.local_id(0)
        target = lp.shared.array(6, dtype) if is_shared else cells
        if is_shared and t < 6:
            target[t] = cells[t]
        lp.barrier()
        tickets[t] = lp.atomic.add(target, 0, 1)
        lp.atomic.sub(target, 1, 2)
        lp.atomic.min(target, 2, 90 - t)
        lp.atomic.max(target, 3, 90 + t)
        lp.atomic.exch(target, 4, 7)
        if lp.atomic.cas(target, 5, 100, 3) == 100:
            lp.atomic.add(target, -5, 1000)
        lp.barrier()
        if is_shared and t < 6:
            cells[t] = target[t]

    cells, tickets = np.array([100, 200, 100, 100, 100, 100], dtype), np.zeros(64, dtype)
    update[1, 64](cells, tickets)
    assert cells.tolist() == [164, 1072, 27, 153, 7, 3] and sorted(tickets) == list(range(100, 164))


@pytest.mark.parametrize("dtype", ATOMIC_DTYPES[:4])
def test_bitwise_atomics(dtype):
    @kernel
    def update(cells):
        bit = 1 << lp.global_id(0)
        lp.atomic.or_(cells, (0, 0), bit), lp.atomic.and_(cells, (0, 1), ~bit), lp.atomic.xor(cells, (0, 2), bit)

    cells = np.full((1, 3), 0b1100_1100, dtype)
    update.forall(4)(cells)
    assert cells.tolist() == [[0b1100_1111, 0b1100_0000, 0b1100_0011]]


@pytest.mark.parametrize("dtype", ATOMIC_DTYPES)
def test_atomic_ref(dtype):
    @kernel
    def update(item, cells):
        i = item.get_id(0)
        AtomicRef(cells, 0).fetch_add(i)
        AtomicRef(cells, index=1, memory_order=MemoryOrder.ACQ_REL, memory_scope=MemoryScope.DEVICE).fetch_sub(1)
        AtomicRef(cells, 2, address_space=lp.AddressSpace.GLOBAL).fetch_max(i)
        AtomicRef(cells, 3, MemoryOrder.SEQ_CST).store(5)
        lp.atomic_fence(MemoryOrder.RELEASE, MemoryScope.DEVICE)
        ref, expected = AtomicRef(cells, 4), lp.PrivateArray(1, cells.dtype)
        expected[0] = ref.load()
        while not ref.compare_exchange(expected, expected[0] + 2):
            pass

    cells = np.array([0, 60, 0, 0, 0], dtype)
    call_kernel(update, Range(50), cells)
    assert cells.tolist() == [1225, 10, 49, 5, 100]


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.uint64, np.float32, np.float64])
def test_subgroup_arithmetic(device, dtype):
    @kernel
    def combine(x, out):
        v, row = x[lp.global_id(0)], out[lp.global_id(0)]
        odd = v.dtype.type(1 + (subgroup.lane() % 8 == 1))
        row[0] = subgroup.sum(v), subgroup.inclusive_sum(v), subgroup.exclusive_sum(v)
        row[1] = subgroup.prod(odd), subgroup.inclusive_prod(odd), subgroup.exclusive_prod(odd)
        row[2] = subgroup.min(v), subgroup.inclusive_min(v), min(subgroup.exclusive_min(v), v)
        row[3] = subgroup.max(v), subgroup.inclusive_max(v), max(subgroup.exclusive_max(v), v)

    x, out = np.random.default_rng(0).integers(1, 99, 64).astype(dtype), np.zeros((64, 4, 3), dtype)
    combine[1, 64](x, out)
    size = device.subgroup_size
    for v, got in zip(x.reshape(-1, size), out.reshape(-1, size, 4, 3), strict=True):
        odd = 1 + (np.arange(size) % 8 == 1)
        for index, (ufunc, values) in enumerate([(np.add, v), (np.multiply, odd), (np.minimum, v), (np.maximum, v)]):
            running = ufunc.accumulate(values)
            before = running if index > 1 else [ufunc.identity, *running[:-1]]
            assert_array_equal(got[:, index].T, [np.full(size, running[-1]), running, before])


def test_subgroup_votes_and_shuffles(device):
    @kernel
    def exchange(x, out):
        v, lane = x[lp.global_id(0)], subgroup.lane()
        out[lp.global_id(0)] = (
            subgroup.id() * subgroup.size() + lane,
            subgroup.count(),
            subgroup.elect(),
            subgroup.any(lane == 3) + 2 * subgroup.all(lane < 3),
            subgroup.ballot(lane % 4 == 1)[0] & 0xFF,
            subgroup.ballot_count(lane % 2),
            subgroup.broadcast(v, 2),
            subgroup.broadcast_first(v),
            subgroup.shuffle(v, subgroup.size() - 1 - lane),
            subgroup.shuffle_xor(v, 1),
            subgroup.shuffle_up(v, 1),
            subgroup.shuffle_down(v, 2),
            subgroup.sum(1) if lane < 3 else -subgroup.sum(2),
        )

    x, out, size = np.arange(64) * (2**33 + 1), np.zeros((64, 13), int), device.subgroup_size
    exchange[1, 64](x, out)
    for i, got in enumerate(out.tolist()):
        lane, v = i % size, x[i - i % size :][:size]
        moved = [v[2], v[0], v[-1 - lane], v[lane ^ 1], v[max(lane - 1, 0)], v[lane + 2 if lane + 2 < size else lane]]
        assert got == [i, 64 // size, lane == 0, 1, 0x22, size // 2, *moved, 3 if lane < 3 else 2 * (3 - size)]


def test_the_simulator_takes_plain_functions_and_device_arrays():
    def scale(item, x, y):
        y[item.get_id(0)] = 2 * x[item.get_id(0)]

    y = lp.zeros(8, int)
    lp.kernel_api.call_kernel(scale, Range(4), np.arange(4), y[::2])
    assert y.tolist() == [0, 0, 2, 0, 4, 0, 6, 0]
