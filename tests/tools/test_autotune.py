"""`@autotune`. A clock that the candidates advance decides which is fastest, so no test depends on real time."""

import functools
import types

import numpy as np
import pytest

import lapilli as lp


@lp.kernel
def bump(a):
    a[lp.global_id(0)] += 1


@pytest.fixture
def runs(monkeypatch):
    """The names of the candidates that have run. A run takes as many milliseconds as its name has letters."""
    names = []
    monkeypatch.setattr(lp.Event, "elapsed_time", lambda start, end: len(names[-1]))
    return names


def candidates(runs):
    def launch(name, a):
        runs.append(name)
        bump.forall(a.size)(a)
        return name

    def bumped(a):
        for name in ("slower", "ok", "slow"):
            yield name, functools.partial(launch, name, a)

    return bumped


def test_the_fastest_is_kept_for_each_key_and_device(device, runs):
    tuned, a = lp.autotune(candidates(runs), repeat=2), lp.zeros(4, np.int32)
    assert tuned(a) == "ok"
    assert runs == ["slower"] * 3 + ["ok"] * 3 + ["slow"] * 3 + ["ok"]
    assert tuned.timings == {"slower": 0.006, "ok": 0.002, "slow": 0.004}
    runs.clear()
    tuned(a=a)
    runs.clear()
    tuned(a)
    assert (runs, a.tolist()) == (["ok"], [3] * 4)
    tuned.choices.clear()
    for other in (a, a[:2], a[2:], lp.zeros(4, np.int32, device="cpu" if device.index is None else "sim")):
        tuned(other)
    assert list(tuned.choices.values()) == ["ok"] * 3


def test_a_key_says_what_the_choice_depends_on(runs):
    tuned = lp.autotune(key=lambda a: a.size > 4)(candidates(runs))
    for size in (2, 3, 5):
        tuned(lp.zeros(size, np.int32))
    assert [key for key, *_ in tuned.choices] == [False, True]


def test_the_timings_show_as_a_table(cpu, runs):
    tuned = lp.autotune(candidates(runs))
    tuned(lp.zeros(4, np.int32))
    assert repr(tuned) == repr(tuned.timings)
    assert repr(tuned).splitlines() == [
        "bumped for int32[4] on cpu",
        "candidate      time  ratio",
        "ok         2.000 ms   1.00  chosen",
        "slow       4.000 ms   2.00",
        "slower     6.000 ms   3.00",
    ]
    assert "4.000 ms" in tuned._repr_mimebundle_()["text/html"]


def test_every_array_is_left_as_one_run_would_leave_it(device):
    captured, seen = lp.zeros(2, np.int32), set()

    @lp.autotune
    def everything(host, state, *, nested):
        scratch = lp.zeros(2, np.int32)

        def launch():
            seen.add(int(host[0]))
            for a in (host, state.a[::-1], nested["list"][0], captured, scratch):
                bump.forall(2)(a)
            return scratch

        yield from {"first": launch, "second": launch}.items()

    host, state, inner = np.zeros(2, np.int32), types.SimpleNamespace(a=lp.zeros(2, np.int32)), lp.zeros(2, np.int32)
    scratch = everything(host, state, nested={"list": [inner]})
    assert [a.tolist() for a in (host, state.a, inner, captured, scratch)] == [[1, 1]] * 5
    assert seen == {0}


def test_a_candidate_that_fails_changes_nothing(device):
    @lp.autotune
    def overrun(a):
        yield "fits", lambda: bump[1, 4](a)
        yield "too many", lambda: bump[1, 8](a)

    a = lp.zeros(4, np.int32)
    with pytest.raises(IndexError):
        overrun(a)
    assert (a.tolist(), overrun.choices) == ([0] * 4, {})


@pytest.mark.parametrize("names", [[], ["twice", "twice"]])
def test_candidates_need_names_of_their_own(names):
    with pytest.raises(ValueError, match="each with its own name"):
        lp.autotune(lambda: ((name, print) for name in names))()
