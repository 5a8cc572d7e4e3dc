"""`subgroup.match_any` and `subgroup.barrier`."""

import numpy as np
import pytest

import lapilli as lp


@pytest.mark.parametrize("kind", [np.bool_, np.uint32, np.int64, np.float32, np.complex64])
def test_match_any_finds_the_lanes_with_the_same_bits(device, kind):
    @lp.kernel
    def match(values, takes_part, out):
        i = lp.global_id(0)
        if takes_part[i]:
            out[i] = lp.subgroup.match_any(values[i])

    rng, lanes = np.random.default_rng(0), device.subgroup_size
    choices = {"i": [0, 1, 2**32, 2**32 + 1], "f": [0.0, -0.0, np.nan, 1], "c": [0, 1, 1j, 1 + 1j]}
    values = rng.choice(np.array(choices.get(np.dtype(kind).kind, [0, 1, 2]), kind), 128)
    takes_part, out = rng.random(128) < 0.8, np.zeros((128, 4), np.uint32)
    match[1, 128](values, takes_part, out)
    for i in np.flatnonzero(takes_part):
        others = range(i - i % lanes, i - i % lanes + lanes)
        same = [j % lanes for j in others if takes_part[j] and values[j].tobytes() == values[i].tobytes()]
        assert int.from_bytes(out[i].tobytes(), "little") == sum(1 << lane for lane in same)


@lp.kernel
def pass_on(out, distance, lanes):
    """Each work-item reads the slot of another. Only the first `lanes` of a subgroup wait in between."""
    slots, t = lp.shared.array(256, np.int32), lp.local_id(0)
    for step in range(3):
        slots[t] = t + step
        if lp.subgroup.lane() < lanes:
            lp.subgroup.barrier()
        out[lp.global_id(0)] += slots[t ^ distance]
        lp.subgroup.barrier()


def test_a_subgroup_barrier_orders_its_lanes(device):
    out = lp.zeros(512, np.int32)
    pass_on[2, 256](out, 3, 128)
    with lp.check():
        pass_on[2, 256](out, 3, 128)
    assert out.tolist() == [6 * (t % 256 ^ 3) + 6 for t in range(512)]


@pytest.mark.parametrize("distance, lanes", [(128, 128), (1, 2), (2, 2)])
def test_a_subgroup_barrier_orders_no_other_work_items(compiled, distance, lanes):
    with pytest.raises(lp.RaceError), lp.check():
        pass_on[2, 256](lp.zeros(512, np.int32), distance, lanes)


def test_a_subgroup_barrier_needs_no_other_subgroup_operation(device):
    @lp.kernel
    def swap(a):
        own = a[lp.global_id(0) ^ 1]
        lp.subgroup.barrier()
        a[lp.global_id(0)] = own

    a = lp.arange(64)
    swap[2, 32](a)
    assert a.tolist() == [i ^ 1 for i in range(64)]


def test_the_order_of_subgroup_barriers_is_transitive(compiled):
    @lp.kernel
    def relay(a):
        lane = lp.local_id(0)
        if lane == 0:
            a[0] = 7
        for first in range(2):
            if first <= lane <= first + 1:
                lp.subgroup.barrier()
        if lane == 2:
            a[1] = a[0]

    a = lp.zeros(2, np.int32)
    with lp.check():
        relay[1, 4](a)
    assert a.tolist() == [7, 7]


def test_one_lane_can_publish_and_receive_for_its_subgroup(compiled):
    @lp.kernel
    def last_group_sums(parts, done, out):
        parts[lp.global_id(0)] = 1
        lp.subgroup.barrier()
        is_last = False
        if lp.subgroup.elect():
            is_last = lp.AtomicRef(done, 0, lp.MemoryOrder.ACQ_REL).fetch_add(1) == lp.num_groups(0) - 1
        lp.subgroup.barrier()
        if lp.subgroup.broadcast_first(is_last):
            out[lp.local_id(0)] = parts.sum()

    out = lp.zeros(4, np.int32)
    with lp.check():
        last_group_sums[5, 4](lp.zeros(20, np.int32), lp.zeros(1, np.int32), out)
    assert out.tolist() == [20] * 4
