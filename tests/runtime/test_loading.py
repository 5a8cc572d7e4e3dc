"""What is loaded when, and how the package and the extension find each other."""

import subprocess
import sys

import pytest

import lapilli as lp


def output_of(source):
    return subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True).stdout


def test_a_session_starts_without_numpy():
    modules = "lapilli._cli, lapilli._session.jupyter, lapilli._session.terminal"
    assert output_of(f"import sys, {modules}; print('numpy' in sys.modules)") == "False\n"


def test_a_missing_callback_is_refused():
    with pytest.raises(KeyError, match="repack"):
        lp._native.set_callbacks(launch=print)


@pytest.mark.parametrize(
    "source",
    ["from lapilli.kernel_api import Range; made = Range(3)", "from lapilli.random import rand; made = rand(3)"],
)
def test_each_public_module_works_when_it_is_the_only_import(source):
    assert output_of(f"{source}; import pickle; print(pickle.loads(pickle.dumps(made))[0] == made[0])") == "True\n"
