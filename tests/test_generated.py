"""A quick share of the generated programs, with validation on, and tests of the machinery that judges them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from generated import campaign
from generated.arguments import Array, Launch
from generated.compare import Case
from generated.programs import generate
from generated.shrink import shrink
from generated.worker import Worker

BATCH = 10
TESTS = Path(__file__).parent


def failures(seeds, worker, devices):
    checked = [campaign.check(seed, worker, devices, shrinks=False) for seed in seeds]
    assert any(verdict.outcome == "agreed" for verdict, _ in checked)
    return "\n".join(script for _, script in checked if script)


@pytest.fixture(scope="module")
def worker():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAPILLI_TUNING", "random:0")
        started = Worker()
        yield started
        started.close()


@pytest.mark.parametrize("first", range(0, 70, BATCH))
def test_generated_programs_agree_with_the_simulator(worker, first):
    scripts = failures(range(first, first + BATCH), worker, [os.environ["LAPILLI_DEVICE"], "cpu"])
    assert not scripts, scripts


@pytest.mark.parametrize("first", range(-20, 0, BATCH))
def test_programs_over_tiles_agree(worker, first):
    scripts = failures(range(first, first + BATCH), worker, [os.environ["LAPILLI_DEVICE"], "cpu"])
    assert not scripts, scripts


@pytest.mark.parametrize("lanes", [1, 8, 16])
def test_they_agree_with_any_number_of_lanes_on_the_cpu(lanes):
    command = [sys.executable, "-m", "generated", str(1000 * lanes), "20", "--devices", "cpu", "--no-shrink"]
    environment = os.environ | {"LAPILLI_LANES": str(lanes)}
    result = subprocess.run(command, cwd=TESTS, env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and "20 programs" in result.stdout, result.stdout + result.stderr


def case_of(body, **options):
    """A kernel of eight work-items, whose array `y` has eight elements."""
    launch = Launch("cuda", (8,), None, {"y": Array("int32", (8,), seed=0)})
    return Case(f"def kernel(y):\n    i = lp.global_id(0)\n    {body}\n", options, (launch,), "IndexError")


@pytest.mark.parametrize(
    ("case", "outcome", "symptom"),
    [
        (case_of("y[i] = i"), "agreed", ""),
        (case_of("y[i + 1] = i"), "faulted", ""),
        (case_of("y[i + 1] = i", boundscheck=False), "failed", "no IndexError"),
        (case_of("y[i] = {i}"), "failed", "CompileError"),
    ],
)
def test_a_case_gets_the_right_verdict(worker, case, outcome, symptom):
    verdict = worker.compare(case, ["cpu"])
    assert verdict.outcome == outcome and verdict.symptom.startswith(symptom)


def test_a_crash_is_a_failure_and_the_worker_starts_again(worker):
    crashing = case_of("y[i] = i")._replace(source="import os\nos._exit(3)\n")
    assert worker.compare(crashing, ["cpu"]).symptom == "a crash with status 3"
    assert worker.compare(case_of("y[i] = i"), ["cpu"]).outcome == "agreed"


def test_the_pass_behind_a_mismatch_is_named():
    # The index stands in for a miscompilation: it is out of bounds only while one pass is on.
    case = case_of("y[i + STEP] = i", boundscheck=False)
    prelude = "import os\nSTEP = int('unroll' not in os.environ['LAPILLI_DISABLE'].split(','))\n"
    assert campaign.guilty_pass(case._replace(source=prelude + case.source), ["cpu"]) == "unroll"


def test_shrinking_keeps_what_fails_and_little_else():
    def fails(case):
        return "while " in case.source

    programs = (program for program in map(generate, range(200)) if fails(program.case()))
    program = max(programs, key=lambda program: len(program.case().source))
    small = shrink(program, fails).case()
    assert fails(small) and len(small.launches) == 1 and len(small.source) < len(program.case().source) / 3
