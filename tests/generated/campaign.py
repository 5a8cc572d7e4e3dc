"""Checks the programs of many seeds, and describes each failure as a script that repeats it."""

import bisect
import contextlib
import os
import queue
from concurrent.futures import ThreadPoolExecutor

from lapilli._native import Compiled

from . import programs, tiles
from .shrink import shrink
from .worker import Worker

_SCRIPT = '''\
{comment}
# To repeat it, run this file with `tests/` on PYTHONPATH, LAPILLI_SATURATION=4 and LAPILLI_TUNING={tuning}.
from generated.arguments import Accessor, Array, Launch, Number, SameAs
from generated.compare import Case, replay

SOURCE = """
{case.source}"""
LAUNCHES = [
{launches}]
if __name__ == "__main__":
    replay(Case(SOURCE, {case.options}, LAUNCHES, {case.fault!r}, {case.may_be_refused}), {devices})
'''


def _script(program, verdict, devices):
    case = program.case()
    lines = [f"Seed {program.seed} fails on {verdict.device or ' or '.join(devices)}: {verdict.symptom}"]
    comment = "\n".join(f"# {line}" for line in lines + verdict.details.splitlines())
    launches = "".join(f"    {launch!r},\n" for launch in case.launches)
    tuning = os.environ["LAPILLI_TUNING"]
    return _SCRIPT.format(comment=comment, case=case, launches=launches, devices=devices, tuning=tuning)


def generate(seed):
    """Negative seeds give programs over tiles."""
    return tiles.generate(seed) if seed < 0 else programs.generate(seed)


def check(seed, worker, devices, shrinks=True):
    """The verdict on one seed, and for a failure, its script."""
    program = generate(seed)
    verdict = worker.compare(program.case(), devices)
    if not verdict.symptom.startswith("a crash"):
        return _concluded(program, verdict, worker, devices, shrinks)
    # Mesa's own LLVM sometimes aborts when it does not optimise, so a crash counts only if it happens as users run it.
    with contextlib.closing(Worker(GALLIVM_PERF="")) as faithful:
        return _concluded(program, faithful.compare(program.case(), devices), faithful, devices, shrinks)


def _concluded(program, verdict, worker, devices, shrinks):
    if verdict.outcome != "failed":
        return verdict, None
    # Each step of shrinking a hang would take as long as it takes to notice one.
    if shrinks and verdict.symptom != "a hang":
        devices = [verdict.device] if verdict.device in devices else devices
        program = shrink(program, lambda case: worker.compare(case, devices)[:3] == verdict[:3])
        again = worker.compare(program.case(), devices)
        verdict = again if again.outcome == "failed" else verdict
        if verdict.device != "sim":
            blamed = guilty_pass(program.case(), devices)
            blame = f"It first fails with the pass `{blamed}`." if blamed else "It fails with no optional pass, too."
            verdict = verdict._replace(details=f"{verdict.details}\n{blame}")
    return verdict, _script(program, verdict, devices)


def guilty_pass(case, devices):
    """Bisects the optional passes of a case that fails, and names the one that adds the failure, if any does."""
    passes = Compiled.optional_passes()

    def fails_with_first(count):
        with contextlib.closing(Worker(LAPILLI_DISABLE=",".join(passes[count:]))) as worker:
            return worker.compare(case, devices).outcome == "failed"

    fewest = bisect.bisect_left(range(len(passes)), True, key=fails_with_first)
    return passes[fewest - 1] if fewest else None


def run(seeds, devices, jobs=1, shrinks=True):
    """Yields what `check` gives for each seed, in order."""
    workers, idle = [Worker() for _ in range(jobs)], queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def check_on_idle_worker(seed):
        worker = idle.get()
        try:
            return check(seed, worker, devices, shrinks)
        finally:
            idle.put(worker)

    try:
        with ThreadPoolExecutor(jobs) as threads:
            yield from threads.map(check_on_idle_worker, seeds)
    finally:
        for worker in workers:
            worker.close()
