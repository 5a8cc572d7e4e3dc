import os
import subprocess
import sys
from pathlib import Path

import pytest

from generated import KINDS

BATCH = 20
PROGRAMS = {"control_flow": 300, "expressions": 200, "barriers": 200, "variants": 60, "races": 100}


@pytest.mark.parametrize(
    ("kind", "first"), [(kind, first) for kind, count in PROGRAMS.items() for first in range(0, count, BATCH)]
)
def test_generated_programs_agree_with_their_reference(compiled, kind, first):
    outcomes = [outcome for seed in range(first, first + BATCH) for outcome in KINDS[kind].check(seed)]
    assert outcomes.count("finished") >= BATCH // 4


@pytest.mark.parametrize("lanes", [1, 8, 16])
@pytest.mark.parametrize("kind", KINDS)
def test_they_agree_with_any_number_of_lanes_on_the_processor(kind, lanes):
    command = [
        sys.executable,
        "-m",
        "generated",
        kind,
        str(1000 * lanes),
        str(BATCH if kind == "variants" else 3 * BATCH),
    ]
    environment = os.environ | {"LAPILLI_DEVICE": "cpu", "LAPILLI_LANES": str(lanes)}
    result = subprocess.run(command, cwd=Path(__file__).parent, env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and "finished" in result.stdout, result.stdout + result.stderr
