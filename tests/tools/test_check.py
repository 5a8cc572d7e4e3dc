"""The race checker. Each test runs with its arrays on every kind of device."""

import numpy as np
import pytest

import lapilli as lp
import suite
from lapilli import AtomicRef, MemoryOrder, MemoryScope, NdRange, Range, atomic_fence, call_kernel, kernel
from peers import Lapilli, source_of
from suite import classic
from support import define

RELAXED, ACQUIRE, RELEASE, ACQ_REL = (MemoryOrder[name] for name in ("RELAXED", "ACQUIRE", "RELEASE", "ACQ_REL"))


@pytest.fixture(autouse=True)
def checking(device):
    with lp.check():
        yield


def race(launch, *args):
    with pytest.raises(lp.RaceError) as raised:
        launch(*args)
    return str(raised.value)


def reversal(between):
    source = f"""
        @lp.kernel
        def reverse(o):
            s, t = lp.shared.array(64, np.int32), lp.local_id(0)
            s[t] = t
            {between}
            o[t] = s[63 - t]
    """
    return define(source)["reverse"]


def test_a_missing_barrier_names_both_lines_both_work_items_and_the_element():
    lines = race(reversal("pass")[1, 64], lp.zeros(64, int)).splitlines()
    cell = int(lines[0].partition("[")[2].partition("]")[0])
    assert lines[0] == f"two work-items race on `s[{cell}]` in shared memory"
    parts = {(lines[at], lines[at + 1].partition(", ")[2], lines[at + 2].strip()) for at in (1, 5)}
    assert parts == {
        (f"Work-item {cell} writes it:", "line 4, in reverse", "s[t] = t"),
        (f"Work-item {63 - cell} reads it:", "line 6, in reverse", "o[t] = s[63 - t]"),
    }
    assert lines[9].startswith("  in reverse[1, 64], launched at") and "Put a barrier between them" in lines[10]


def test_with_the_barrier_it_passes_and_the_arrays_get_the_result():
    out = lp.zeros(130, int)
    reversal("lp.barrier()")[1, 64](out[129:1:-2])
    assert out[3::2].tolist() == list(range(64)) and out.sum() == 63 * 32


def test_an_update_from_many_work_items_suggests_an_atomic():
    @kernel
    def count(item, values, h):
        h[values[item.get_id(0)]] += 1

    message = race(call_kernel, count, Range(100), lp.arange(100) % 7 // 6 * 5 + 1, lp.zeros(8, int))
    assert "race on `h[1]` in global memory" in message and "lp.atomic.add(h, index, value)" in message
    call_kernel(count, Range(8), lp.arange(8), lp.zeros(8, int))


def launch_of(problem, source=None):
    peer = Lapilli()
    args = peer.arguments(problem)
    return peer.launcher(problem, args, source), args[problem.output]


@pytest.mark.parametrize("name", suite.names("classic"))
def test_the_benchmarks_kernels_pass(name):
    problem = suite.problem(name, 128)
    launch, output = launch_of(problem)
    launch()
    assert problem.is_right(output.asnumpy())


@pytest.mark.parametrize("kept", ["right[k, x]\n        lp.barrier()", "else f32(0)\n        lp.barrier()"])
def test_a_tiled_product_needs_both_barriers(kept):
    problem = classic.product(classic.tiled_product, 48)
    source = source_of(problem).replace(kept, kept.partition("\n")[0], 1)
    message = race(launch_of(problem, source)[0])
    assert "in shared memory" in message and "total += left[y, k] * right[k, x]" in message and "] = " in message


@pytest.mark.parametrize("shift", [1, -1, 300, -300])
def test_a_race_is_found_whichever_access_runs_first(shift):
    @kernel
    def move(x, shift):
        if lp.global_id(0) == 512:
            x[1, 2] = 1
        if lp.global_id(0) == 512 + shift:
            x[0, 0] = x[1, 2]

    message = race(move[4, 256], lp.zeros((3, 4))[::-1].T, shift)
    assert "`x[1, 2]`" in message and "Work-item 512 writes" in message and f"Work-item {512 + shift} reads" in message
    assert ("different groups" in message) == (shift != 1)


def test_arguments_that_overlap_race_byte_by_byte():
    @kernel
    def copy(item, out, source):
        out[item.get_id(0)] = source[item.get_id(0)]

    x = lp.zeros(64, np.int32)
    call_kernel(copy, Range(64), x, x)
    call_kernel(copy, Range(32), x[::2], x[1::2])
    assert "no order" in race(call_kernel, copy, Range(63), x[1:], x[:-1])
    host = np.zeros(64, np.int32)
    call_kernel(copy, Range(64), host.view(np.uint8)[1::4], host)
    race(call_kernel, copy, Range(63), host.view(np.uint8)[5::4], host)


def test_fields_of_one_record_do_not_race():
    @kernel
    def split(item, points):
        i = item.get_id(0)
        if i % 2:
            points[i // 2].x = 1
        else:
            points[i // 2].tag = 2

    points = lp.zeros(8, np.dtype([("x", np.float32), ("tag", np.uint8)]))
    call_kernel(split, Range(16), points)
    assert points.tolist() == [(1, 2)] * 8


def test_a_barrier_orders_global_memory_within_its_group_alone():
    @kernel
    def swap(x, out, distance):
        i = lp.global_id(0)
        x[i] = i
        lp.barrier()
        out[i] = x[i ^ distance]

    swap[2, 32](lp.zeros(64), lp.zeros(64), 31)
    assert "different groups" in race(swap[2, 32], lp.zeros(64), lp.zeros(64), 32)


def test_a_barrier_that_the_compiler_adds_hides_nothing():
    @kernel
    def uneven(turns, out):
        s, t = lp.shared.array(32, int), lp.local_id(0)
        s[t] = t
        for _ in range(turns[t]):
            lp.barrier()
        out[t] = s[31 - t]

    uneven[1, 32](lp.ones(32, int), lp.zeros(32))
    race(uneven[1, 32], lp.zeros(32, int), lp.zeros(32))


def test_reads_of_unset_shared_and_private_memory():
    @kernel
    def partly(item, s, out, is_shared, filled):
        t, own = item.get_local_id(0), lp.local.array((2, 3), np.float32)
        if t < filled or item.get_group().get_group_id(0) == 0:
            s[t // 4, t % 4] = own[1, 2] = 1
        lp.group_barrier(item.get_group())
        out[item.get_global_id(0)] = s[t // 4, t % 4] if is_shared else own[1, 2]

    def launch(*args):
        call_kernel(partly, NdRange(16, 8), lp.LocalAccessor((2, 4), np.float32), lp.zeros(16), *args)

    launch(True, 8), launch(False, 8)
    assert race(launch, True, 6).startswith(
        "`s[1, 2]` in shared memory is read, and nothing has written it\nWork-item 14"
    )
    assert race(launch, False, 7).startswith(
        "`own[1, 2]` in private memory is read, and nothing has written it\nWork-item 15"
    )


@pytest.mark.parametrize(
    ("before", "after", "found"),
    [
        ("bins[t] = 0; lp.barrier()", "lp.barrier()", None),
        ("bins[t] = 0", "lp.barrier()", "atomically"),
        ("bins[t] = 0; lp.barrier()", "pass", "atomically"),
        ("pass", "lp.barrier()", "nothing has written it"),
    ],
)
def test_a_histogram_in_shared_memory(before, after, found):
    source = f"""
        @lp.kernel
        def count(out):
            bins, t = lp.shared.array(32, np.int32), lp.local_id(0)
            {before}
            lp.atomic.add(bins, t // 2, 1)
            {after}
            lp.atomic.add(out, t, bins[t])
    """
    launch, out = define(source)["count"][5, 32], lp.zeros(32, np.int32)
    if found:
        assert found in race(launch, out)
    else:
        launch(out)
        assert out.tolist() == [10] * 16 + [0] * 16


@pytest.mark.parametrize("uses_fences", [False, True])
@pytest.mark.parametrize(
    ("release", "acquire", "scope", "reader", "is_right"),
    [
        (RELEASE, ACQUIRE, MemoryScope.DEVICE, 40, True),
        (RELAXED, ACQUIRE, MemoryScope.DEVICE, 40, False),
        (RELEASE, RELAXED, MemoryScope.DEVICE, 40, False),
        (RELEASE, ACQUIRE, MemoryScope.WORK_GROUP, 20, True),
        (RELEASE, ACQUIRE, MemoryScope.WORK_GROUP, 40, False),
    ],
)
def test_a_message_needs_a_release_and_an_acquire_that_are_wide_enough(
    uses_fences, release, acquire, scope, reader, is_right
):
    @kernel
    def send(data, flag, is_late):
        if lp.global_id(0) == 0:
            data[0] = 7
            if uses_fences:
                atomic_fence(release, scope)
            if is_late:
                data[0] = 7
            AtomicRef(flag, 0, RELAXED if uses_fences else release, scope).store(1)
            if is_late and not uses_fences:
                data[0] = 7
        elif lp.global_id(0) == reader:
            while not AtomicRef(flag, 0, RELAXED if uses_fences else acquire, scope).load():
                pass
            if uses_fences:
                atomic_fence(acquire, scope)
            data[1] = data[0]

    data = lp.zeros(2)
    assert "`data[0]`" in race(send[2, 32], data, lp.zeros(1, np.int32), is_right)
    if is_right:
        send[2, 32](data, lp.zeros(1, np.int32), False)
        assert data.tolist() == [7, 7]


@pytest.mark.parametrize("order", [ACQ_REL, RELAXED])
def test_the_last_group_may_read_what_all_the_others_wrote(order):
    @kernel
    def total(partial, arrived, out):
        is_last, t = lp.shared.array(1, bool), lp.local_id(0)
        partial[lp.global_id(0)] = 1
        lp.barrier()
        if t == 0:
            is_last[0] = AtomicRef(arrived, 0, order).fetch_add(1) == lp.num_groups(0) - 1
        lp.barrier()
        if is_last[0]:
            out[t] = partial[t :: lp.local_size(0)].sum()

    args = lp.zeros(3000 * 8, int), lp.zeros(1, np.int32), lp.zeros(8, int)
    if order == RELAXED:
        assert "partial[" in race(total[3000, 8], *args)
    else:
        total[3000, 8](*args)
        assert args[2].tolist() == [3000] * 8


def test_order_passes_along_a_chain_of_flags():
    @kernel
    def relay(data, flags, skipped):
        g = lp.group_id(0)
        if g > 0 and g != skipped:
            while not AtomicRef(flags, g - 1, ACQUIRE).load():
                pass
        data[g] = data[0] + g
        AtomicRef(flags, g, RELEASE).store(1)

    data = lp.ones(200, int)
    relay[200, 1](data, lp.zeros(200, np.int32), -1)
    assert data.tolist() == list(range(1, 201))
    assert "Work-item 150 reads" in race(relay[200, 1], data, lp.zeros(200, np.int32), 150)


@pytest.mark.parametrize("silent", [-1, 0, 2, 6])
def test_a_write_must_come_after_every_reader(silent):
    @kernel
    def reuse(x, out, readers):
        g = lp.group_id(0)
        if g < 7:
            out[g] = x[0]
            if g != silent:
                AtomicRef(readers, 0, RELEASE).fetch_add(1)
        elif AtomicRef(readers, 0, ACQUIRE).load() >= 6:
            x[0] = 1

    args = lp.zeros(1), lp.zeros(7), lp.zeros(1, np.int32)
    if silent < 0:
        reuse[8, 1](*args)
        assert args[0].tolist() == [1]
    else:
        assert f"Work-item {silent} reads" in race(reuse[8, 1], *args)


def test_a_lock_protects_only_what_is_done_under_it():
    @kernel
    def add(item, lock, total, peeks):
        held = AtomicRef(lock, 0, ACQ_REL)
        while held.exchange(1):
            pass
        total[0] += 1
        held.store(0)
        if peeks and item.get_id(0) == 5:
            total[1] = total[0]

    total = lp.zeros(2, int)
    call_kernel(add, Range(5000), lp.zeros(1, np.int32), total, False)
    assert total[0] == 5000
    race(call_kernel, add, Range(50), lp.zeros(1, np.int32), total, True)


def test_faults_and_prints_are_as_in_any_launch(capsys):
    @kernel
    def slip(x):
        s, t = lp.shared.array(4, int), lp.local_id(0)
        print(t, end=" ")
        s[t] = x[t + 1]
        lp.barrier()
        x[t] = s[3]

    with pytest.raises(IndexError, match=r"`x\[4\]` is out of bounds"):
        slip[1, 4](lp.zeros(4, int))
    assert sorted(capsys.readouterr().out.split()) == list("0123")


def test_captured_arrays_fast_math_and_prange_are_checked():
    table, totals = np.arange(4, dtype=np.float32), lp.zeros(4, np.float32)

    @kernel(fastmath=True)
    def wave(item, out, step):
        out[item.get_id(0) * step] = np.sin(table[item.get_id(0)]) + np.exp(table[1]) ** table[2]

    @lp.dpjit
    def smear(x):
        for i in lp.prange(1, x.size):
            x[i] = x[i - 1]

    call_kernel(wave, Range(4), totals, 1)
    np.testing.assert_allclose(totals.asnumpy(), np.sin(table) + np.exp(2), rtol=1e-5)
    assert "Either may come last" in race(call_kernel, wave, Range(4), totals, 0)
    race(smear, totals)


@pytest.mark.parametrize(("fence", "is_right"), [("after", True), ("barrier", True), ("before", False), ("own", False)])
def test_one_work_item_publishes_what_the_group_has_fenced(fence, is_right):
    @kernel
    def publish(item, data, flag, out):
        t, is_writer = lp.local_id(0), lp.group_id(0) == 0
        if is_writer:
            if fence == "before":
                atomic_fence(RELEASE, MemoryScope.DEVICE)
            data[t] = 7
            if fence == "after" or (fence == "own" and t == 0):
                atomic_fence(RELEASE, MemoryScope.DEVICE)
        lp.group_barrier(item.get_group(), MemoryScope.DEVICE if fence == "barrier" else MemoryScope.WORK_GROUP)
        if t == 0 and is_writer:
            AtomicRef(flag, 0).store(1)
        elif t == 0:
            while not AtomicRef(flag, 0, ACQUIRE).load():
                pass
            out[0] = data[3]

    args = publish, NdRange(16, 8), lp.zeros(8), lp.zeros(1, np.int32), lp.zeros(1)
    if is_right:
        call_kernel(*args)
        assert args[-1].tolist() == [7]
    else:
        assert "`data[3]`" in race(call_kernel, *args)


def test_many_locations_can_be_acquired_in_turn():
    @kernel
    def visit(locks, data):
        for j in range(locks.size):
            while AtomicRef(locks, j, ACQ_REL).exchange(1):
                pass
            data[j] += 1
            AtomicRef(locks, j, RELEASE).store(0)

    data = lp.zeros(50_000, int)
    visit[3, 1](lp.zeros(data.size, np.int32), data)
    assert (data == 3).all()


def test_a_swap_that_fails_only_reads():
    @kernel
    def attempt(x, out, expected):
        out[lp.global_id(0)] = lp.atomic.cas(x, 0, expected, 1) + x[0]

    attempt[1, 8](lp.zeros(1, np.float32), lp.zeros(8), 5)
    assert "atomically" in race(attempt[1, 8], lp.zeros(1, np.float32), lp.zeros(8), 0)


def test_a_private_array_is_unset_each_time_that_it_is_made():
    def sixth(filled):
        own = lp.local.array(8, np.int64)
        own[:filled] = 1
        return own[5]

    @kernel
    def twice(out, counts):
        for count in counts:
            out[lp.global_id(0)] += sixth(count)

    twice[1, 8](lp.zeros(8), lp.asarray([8, 6]))
    assert "`own[5]` in private memory" in race(twice[1, 8], lp.zeros(8), lp.asarray([8, 2]))


def test_the_checker_runs_a_gpus_float16_conversions(cpu):
    from lapilli._language.library.intrinsics import pack_half, unpack_half

    @lp.kernel
    def convert(x, packed, unpacked):
        i = lp.global_id(0)
        packed[i] = pack_half(x[i])
        unpacked[i] = unpack_half(packed[i])

    x = np.float32([0.1, -3.3, 1e-7, 65519, np.inf, 2049, -0.0] * 10)
    packed, unpacked = np.zeros((2, x.size), np.float32)
    with lp.check():
        convert.forall(x.size)(x, packed, unpacked)
    np.testing.assert_array_equal(packed.view(np.uint32), x.astype(np.float16).view(np.uint16))
    assert unpacked.tobytes() == x.astype(np.float16).astype(np.float32).tobytes()
