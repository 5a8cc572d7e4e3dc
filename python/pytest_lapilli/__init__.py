"""A pytest plugin that waits for the device after each phase of a test, so that a fault fails the test that caused it.

pytest loads this wherever Lapilli is installed. It lies outside the package so that it loads none of it, and it does
nothing until a test has. `-p no:lapilli` turns it off.
"""

import sys
from collections.abc import Generator
from typing import Any

import pytest


# This is the innermost wrapper, so pytest still captures what kernels print. It is of the older kind, which every
# version of pytest can load.
@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call() -> Generator[None, Any, None]:
    __tracebackhide__ = True
    outcome = yield
    native = sys.modules.get("lapilli._native")
    if native is None:
        return
    failure = outcome.excinfo[1] if outcome.excinfo else None
    if isinstance(failure, KeyboardInterrupt):
        native.interrupt()
    try:
        native.synchronize()
    except BaseException as fault:
        fault.__context__ = failure
        outcome.force_exception(fault)


pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call
