"""Frees the device arrays that a failed cell leaves behind.

IPython keeps the last traceback for `%debug`, and with it the variables of every function that was running. Tracebacks
are also in reference cycles, and Python's collector does not know that device memory is short.
"""

import gc
import inspect
import re
import sys
import traceback
import types
from typing import Any

from .. import _native

_KEPT_BYTES = 1 << 20
# The search for arrays looks at no more objects than this, so that it stays quick beside a large data structure.
_SEARCHED_OBJECTS = 10_000
_MAY_DEBUG = re.compile(r"\b(debug|tb|i?pdb|traceback|last_(value|traceback|exc))\b")


def release_failed_cell(shell: Any, next_cell: str) -> None:
    """Forgets the last error if its frames hold large arrays, unless the cell that is starting may want to inspect it."""
    if _MAY_DEBUG.search(next_cell) or _array_bytes(getattr(sys, "last_traceback", None)) < _KEPT_BYTES:
        return
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
    shell.last_execution_result = shell.InteractiveTB.tb = shell.InteractiveTB.pdb = None
    gc.collect()


def _array_bytes(last: types.TracebackType | None) -> int:
    """The size of the device memory that the local variables of a traceback's functions lead to."""
    # The first frame is IPython's own, which leads to the whole session.
    frames = [frame for frame, _ in traceback.walk_tb(last)][1:]
    found = [
        value for frame in frames if frame.f_code.co_flags & inspect.CO_OPTIMIZED for value in frame.f_locals.values()
    ]
    buffers = {}
    for value in found:
        if issubclass(type(value), _native.Array):
            buffers[id(value._memory)] = getattr(value._memory, "nbytes", 0)
        elif len(found) < _SEARCHED_OBJECTS and not issubclass(
            type(value), type | types.ModuleType | types.FunctionType
        ):
            found += gc.get_referents(value)[: _SEARCHED_OBJECTS - len(found)]
    return sum(buffers.values())
