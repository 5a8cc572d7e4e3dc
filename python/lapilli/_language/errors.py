"""The package's exceptions. A session imports this as it starts, so it must not import NumPy."""

import os
from types import CodeType

from .source.lookup import label

Caller = tuple[CodeType | None, int]
"""The code and line that made a launch."""

_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


class CompileError(TypeError):
    """A kernel, or the way it is launched, is not in the kernel language."""

    __module__ = "lapilli"


class BarrierError(RuntimeError):
    """Only part of a group reached a barrier."""

    __module__ = "lapilli"


class RaceError(RuntimeError):
    """The checker found two accesses that nothing orders, or a read of memory that nothing wrote."""

    __module__ = "lapilli"


class DeviceError(RuntimeError):
    """The device or its driver failed, or there is none."""

    __module__ = "lapilli"


class RustError(RuntimeError):
    """A `%%rust` cell did not compile, or panicked."""

    __module__ = "lapilli"


def stands_alone(error: BaseException) -> bool:
    """Whether an error's own text says where it happened, so that a traceback would add only noise."""
    return isinstance(error, CompileError | RustError) or hasattr(error, "_launch")


def launched_at(launch: str, caller: Caller) -> str:
    code, line = caller
    if code is None or code.co_filename.startswith(_PACKAGE_FOLDER):
        return f"  in {launch}"
    return f"  in {launch}, launched at {label(code.co_filename)}, line {line}"
