import pytest

from generated import KINDS

BATCH = 20
PROGRAMS = {"control_flow": 300, "expressions": 200, "barriers": 200, "variants": 60}


@pytest.mark.parametrize(
    ("kind", "first"), [(kind, first) for kind, count in PROGRAMS.items() for first in range(0, count, BATCH)]
)
def test_generated_programs_agree_with_their_reference(kind, first):
    outcomes = [outcome for seed in range(first, first + BATCH) for outcome in KINDS[kind].check(seed)]
    assert outcomes.count("finished") >= BATCH // 4
