"""A mistake in a running kernel is Python's own exception, raised in the right place."""

import threading

import numpy as np
import pytest

import lapilli as lp
from lapilli import Range, call_kernel, kernel
from support import define, features, general_variants, once, run_script


class BudgetError(Exception):
    def __init__(self, spent, limit):
        super().__init__(spent, limit)


@kernel
def poke(item, array, offset):
    array[item.get_id(0) + offset] = 1


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("o[0, 3] = 7", IndexError),
        ("o[z - 3, 0] = 7", IndexError),
        ("o[1][z + 3] = 7", IndexError),
        ("o[:, 1:].T[2 + z, 0] = 7", IndexError),
        ("o[np.uint64(z) - np.uint64(1), 0] = 7", IndexError),
        ("o[0, 2**61 + z] = 7", IndexError),
        ("o.flat[6 + z] = 7", IndexError),
        ("o[0, 0] = np.zeros(4)[z + 4]", IndexError),
        ("o[0, 0] = lp.shared.array((2, 2), np.int32)[0, z - 3]", IndexError),
        ("o[0, 0] = (1, 2)[z + 2]", IndexError),
        ("lp.atomic.add(o, (z, 3), 1)", IndexError),
        ("lp.AtomicRef(lp.shared.array(2, np.int32), z + 2).fetch_add(1)", IndexError),
        ("o[0, 0] = 9 % z", ZeroDivisionError),
        ("o[0, 0] = 9 // o[0, 1]", ZeroDivisionError),
        ("o[0, 0] = 9 / z", ZeroDivisionError),
        ("for i in range(0, 5, z): o[0, 0] = 7", ValueError),
        ("o[0, ::z] = 7", ValueError),
        ("if z > 1: v = 5\n    o[0, 0] = v", UnboundLocalError),
        ("for i in range(z): pass\n    o[0, 0] = i", UnboundLocalError),
        ("assert z, 'no'\n    o[0, 0] = 7", AssertionError),
        ("if z == 0: raise KeyError\n    o[0, 0] = 7", KeyError),
    ],
)
def test_a_fault_raises_and_writes_nothing(device, statement, error):
    whole = lp.zeros((4, 5), np.int32)
    with pytest.raises(error):
        once(define(f"def function(o, z):\n    {statement}")["function"], whole[1:3, 1:4], 0)
    assert not whole.asnumpy().any()


def test_a_write_to_a_read_only_array(device):
    frozen = np.zeros(4)
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        call_kernel(poke, Range(4), frozen, 0)
        lp.synchronize()


def test_the_error_shows_the_line_the_values_the_work_item_and_the_launch(compiled):
    module = define("""
        @lp.kernel
        def shift(item, grid):
            i, j = item.get_id(0), item.get_id(1)
            grid[i, j + (i == 2)] = 1

        def launch():
            lp.call_kernel(shift, lp.Range(3, 4), lp.zeros((3, 4)))
    """)
    module["launch"]()
    with pytest.raises(IndexError) as caught:
        lp.synchronize()
    file = module["launch"].__code__.co_filename
    assert str(caught.value).splitlines() == [
        "`grid[2, 4]` is out of bounds for shape (3, 4)",
        f'  File "{file}", line 4, in shift',
        "    grid[i, j + (i == 2)] = 1",
        "    ^^^^^^^^^^^^^^^^^^^^^",
        f'  in work-item (2, 3) of shift over Range(3, 4), launched at File "{file}", line 7',
    ]


def test_raise_carries_its_class_and_values(compiled):
    def spend(x):
        if x[0] > 1:
            raise BudgetError(f"spent {x[0]:.1f}")

    with pytest.raises(BudgetError, match=r"spent 2\.5\n"):
        once(spend, np.array([2.5]))


def test_other_work_items_and_later_launches_run(compiled):
    first, second = lp.zeros(64, int), lp.zeros(64, int)
    call_kernel(poke, Range(64), first, 1)
    call_kernel(poke, Range(64), second, 0)
    with pytest.raises(IndexError, match=r"array\[64\]"):
        second.asnumpy()
    assert first.tolist() == [0] + [1] * 63 and second.tolist() == [1] * 64


def test_a_fault_is_neither_lost_nor_blamed_on_another_launch(compiled):
    array = lp.zeros(8, int)
    with general_variants():
        checked = kernel(poke.py_func)
        for launch in range(9000):
            call_kernel(checked, Range(1 + launch % 7), array, {3: 100, 5000: 200}.get(launch, 0))
    with pytest.raises(IndexError, match=r"array\[10\d\].*(?s:.)*over Range\(4\)") as caught:
        lp.synchronize()
    assert "`array[20" in caught.value.__notes__[0]


def test_many_faulty_launches_are_counted(compiled):
    array = lp.zeros(1, int)
    for _ in range(40):
        call_kernel(poke, Range(1), array, 1)
    with pytest.raises(IndexError) as caught:
        lp.synchronize()
    assert caught.value.__notes__[-1] == "So did 36 more."


def test_the_first_fault_of_a_group_is_reported_and_the_rest_reach_their_barriers(compiled):
    @kernel
    def spread(x, order):
        t, staged = lp.local_id(0), lp.shared.array(64, np.int64)
        staged[t] = 0
        staged[t] = x[order[t]]
        lp.barrier()
        x[t] = 100 // staged[63 - t]

    order = np.arange(64)
    order[40] = 99
    with pytest.raises(IndexError, match=r"x\[99\]"):
        spread[1, 64](np.ones(64, int), order)


def test_a_barrier_error_names_the_line(compiled):
    module = define("""
        @lp.kernel
        def early(x):
            if lp.local_id(0) >= x.size:
                return
            lp.barrier()
    """)
    with pytest.raises(lp.BarrierError, match=r"line 5, in early\n    lp.barrier\(\)"):
        module["early"][1, 8](np.zeros(5))
        lp.synchronize()


def test_a_uniform_barrier_costs_no_vote():
    @kernel
    def steps(x, count):
        for step in range(count):
            if lp.group_id(0) + step > 1:
                lp.barrier()
                x[lp.global_id(0)] += step

    steps[2, 8](lp.zeros(16), 5)
    assert "ballots" not in steps.llvm_ir()


def test_boundscheck_false_leaves_no_check():
    @kernel(boundscheck=False)
    def gather(x, order):
        x[lp.global_id(0)] = order[order[lp.global_id(0)]]

    x = np.zeros(3, int)
    gather.forall(3)(x, np.array([2, 0, -2]))
    assert x.tolist() == [-2, 2, 0] and "load.status" not in gather.llvm_ir()


def test_a_long_loop_finishes_or_is_reported(compiled):
    def count(out, step):
        for _ in range(1_000_000):
            out[0] += step[0]

    out = np.zeros(1, int)
    if "long_loops" in features():
        once(count, out, np.ones(1, int))
        assert out == [1_000_000]
    else:
        with pytest.raises(lp.DeviceError, match=r"left this kernel's loops early(?s:.)*the device `cpu`"):
            once(count, out, np.ones(1, int))


def test_prints_past_the_buffer_are_counted(compiled, capsys):
    kernel(lambda: print(lp.global_id(0))).forall(100_000)()
    lp.synchronize()
    shown = capsys.readouterr()
    dropped = 100_000 - len(set(shown.out.split()))
    assert 0 < dropped < 50_000 and shown.err == f"lapilli: {dropped} more prints did not fit in the device's buffer\n"


def test_a_fault_fails_the_script_at_its_exit(compiled, tmp_path):
    result = run_script(tmp_path, "lp.kernel(lambda x: print(x[9])).forall(1)(lp.zeros(2))\nprint('end')")
    assert (result.returncode, result.stdout) == (1, "end\n")
    assert result.stderr.startswith("IndexError: `x[9]`")


def test_launches_from_several_threads(compiled):
    @kernel
    def bump(item, x, step):
        x[item.get_id(0)] += step

    def work(step):
        x = lp.zeros(500, int)
        for turn in range(300):
            call_kernel(bump, Range(500), x, step)
            if turn % 50 == 0:
                seen[step].append(int(x[-1]))

    seen = {step: [] for step in range(1, 5)}
    threads = [threading.Thread(target=work, args=[step]) for step in seen]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert seen == {step: [step * (turn + 1) for turn in range(0, 300, 50)] for step in seen}


def test_an_array_that_is_deleted_under_a_queued_launch_stays_valid(compiled):
    @kernel
    def accumulate(item, total, part):
        for _ in range(20):
            total[item.get_id(0)] += part[item.get_id(0)]

    total = lp.zeros(1 << 16, int)
    for value in range(50):
        call_kernel(accumulate, Range(total.size), total, lp.full(total.size + value * 9000, value))
    assert (total.asnumpy() == 20 * sum(range(50))).all()


@pytest.mark.parametrize("size", [9, 12, 16, 35])
def test_a_split_barrier_is_found_in_a_group_of_any_size(device, size):
    @lp.kernel
    def last_one_loops(turns, out):
        for _ in range(turns):
            for _ in range(lp.local_id(0) // (size - 1)):
                lp.barrier()
        out[lp.local_id(0)] = 1

    with pytest.raises(lp.BarrierError):
        last_one_loops[1, size](6, np.zeros(size))
