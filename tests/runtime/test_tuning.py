"""Tuning replaces a kernel's code while it is being launched, and nothing but the time may show it."""

import json

import pytest

from support import lapilli, run_script

BLUR = """
import json
from lapilli._tools.warm_up import until_tuned

@lp.kernel
def blur(x, out, turns, shift):
    i = lp.global_id(0)
    total = np.float32(0)
    for k in range(3):
        total += x[(i + k + shift) % x.size] * np.float32(0.3)
    out[i] = total
    turns[i] += 1

x = lp.asarray(np.random.default_rng(0).random(300_001, np.float32))
out, turns, launches = lp.zeros_like(x), lp.zeros(x.size, np.int32), 0

def launch(shift=5):
    global launches
    launches += 1
    blur.forall(x.size)(x, out, turns, shift)
    return out.asnumpy().tobytes()

def tune(run):
    while not blur._last_run.tuning:
        run()
    until_tuned(lambda: [run() for _ in range(20)])
"""


def printed(folder, source, tuning="on"):
    done = run_script(folder, source, LAPILLI_TUNING=tuning, LAPILLI_CACHE_DIR=str(folder / "cache"))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_variants_are_timed_on_the_users_launches_and_the_choice_outlives_the_process(tmp_path):
    tuned = """
first, first_schedule, results = launch(), blur._last_run.schedule, set()
tune(lambda: results.add(launch()))
assert results == {first}, "a variant gave other bits"
assert (turns.asnumpy() == launches).all(), "a launch ran twice, or not at all"
timed, shifted = blur._last_run.tuning, launch(6)
assert np.array_equal(np.frombuffer(shifted, np.float32), np.roll(np.frombuffer(first, np.float32), -1))
print(json.dumps([first_schedule, timed]))
"""
    first, timed = printed(tmp_path, BLUR + tuned)
    (chosen,) = (row for row in timed if row[2])
    assert first == "quick" and len(timed) > 3
    assert all(chosen[1] <= 1.02 * seconds for _, seconds, _ in timed)
    again = printed(tmp_path, BLUR + "launch()\nprint(json.dumps(blur._last_run.schedule))")
    assert again == chosen[0]


def test_a_process_may_end_while_candidates_compile(tmp_path):
    leaving = """
before = lp._native.tuning_activity()
while lp._native.tuning_activity() == before:
    launch()
print(launches)
"""
    assert printed(tmp_path, BLUR + leaving) > 1


def test_timeit_measures_the_tuned_code_unless_it_is_given_a_count(tmp_path):
    cells = f"""{BLUR}
%timeit -q -n 2 -r 3 launch()
print(turns[0])
while not blur._last_run.tuning:
    _ = launch()

%timeit -q -r 1 launch()
before = lp._native.tuning_activity()
_ = launch()
print(lp._native.tuning_activity() == before)
"""
    (tmp_path / "timed.py").write_text(cells)
    done = lapilli("run", tmp_path / "timed.py", LAPILLI_TUNING="on", LAPILLI_CACHE_DIR=str(tmp_path / "cache"))
    assert done.stdout == "6\nTrue\n", done.stderr


SCHEDULED = """
import json

@lp.kernel
def scatter(index, out, marks):
    i = lp.global_id(0)
    marks[i] = 1
    out[index[i]] = i
    marks[i] = 2

@lp.kernel
def rotate(index, out):
    tile, i, t = lp.shared.array(16, np.int64), lp.global_id(0), lp.local_id(0)
    tile[t] = index[i]
    lp.barrier()
    out[tile[(t + 1) % 16]] = i

@lp.kernel
def reduce(keys, x, low, sums):
    i = lp.global_id(0)
    lp.atomic.min(low, keys[i] % 5, x[i])
    lp.atomic.add(sums, (keys[i] % 2, keys[i] % 3), x[i])

def failing(launch):
    try:
        launch()
        lp.synchronize()
    except IndexError as error:
        return str(error)

tiles = []
for n in 1024, 1520:
    index, bad = np.random.default_rng(n).permutation(n), n // 2 + 1
    expected, lost = np.argsort(index), index[bad]
    index[bad], expected[lost] = n, -1
    out, marks = lp.full(n, -1), lp.zeros(n, np.int8)
    assert f"work-item {bad} " in failing(lambda: scatter.forall(n)(index, out, marks))
    assert np.array_equal(out.asnumpy(), expected) and np.array_equal(marks.asnumpy(), 2 - (np.arange(n) == bad))

    out[:] = -1
    assert f"work-item {bad - 1} " in failing(lambda: rotate[n // 16, 16](index, out))
    assert np.array_equal(out.asnumpy(), np.where(expected < 0, -1, expected // 16 * 16 + (expected - 1) % 16))

    for dtype in np.int32, np.uint64, np.float32, np.float64:
        x = (index * 7 % 100 + 3).astype(dtype)
        results = [[np.full(5, 200, dtype), np.ones((2, 3), dtype)] for _ in range(2)]
        reduce.forall(n)(index, x, *results[0])
        np.minimum.at(results[1][0], index % 5, x)
        np.add.at(results[1][1], (index % 2, index % 3), x)
        assert all(map(np.array_equal, *results))
    tiles += [kernel._last_run.tile for kernel in (scatter, rotate, reduce)]
print(json.dumps(tiles))
"""


@pytest.mark.parametrize("tuning", ["off", "random:1", "random:2", "random:3"])
def test_under_any_schedule_a_fault_stops_one_work_item_and_atomics_add_up(tmp_path, tuning):
    assert any(tile != [1, 1, 1] for tile in printed(tmp_path, SCHEDULED, tuning))
