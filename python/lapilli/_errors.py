"""The package's exceptions, and the wording of what kernels report."""

import os
import sys
import tempfile
import threading
from types import CodeType

from . import _native
from ._source import label

Caller = tuple[CodeType | None, int]
"""The code and line that made a launch."""

_FURTHER_FAULTS_SHOWN = 3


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


def internal_error(message: str, ir: str) -> CompileError:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="lapilli-bug-", suffix=".txt", delete=False) as file:
        file.write(f"lapilli {_native.__version__}\nPython {sys.version}\n\n{message}\n\n{ir}")
    summary = message.partition("\n")[0]
    return CompileError(f"this is a bug in Lapilli, not in your kernel: {summary}\nPlease report it, with {file.name}")


def launched_at(launch: str, caller: Caller) -> str:
    code, line = caller
    if code is None or code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        return f"  in {launch}"
    return f"  in {launch}, launched at {label(code.co_filename)}, line {line}"


def fault(kind: type[BaseException], text: str, location: str | None, work_item: str, caller: Caller) -> BaseException:
    launch = launched_at(work_item, caller)
    # The user's class may want other arguments, so it is not initialised.
    error = kind.__new__(kind)
    error.args = (f"{text}\n{location}\n{launch}",)
    vars(error)["_launch"] = launch
    return error


def loops_cut_short(device: str, launch: str, caller: Caller) -> BaseException:
    error = DeviceError(
        f"the driver of {device} left this kernel's loops early, so its results are wrong\n"
        f"{launched_at(launch, caller)}\n"
        "It allows each work-item about 65,535 turns in all. Spread the work over more work-items or launches, "
        "or use a GPU, a newer Mesa, or the device `cpu`."
    )
    vars(error)["_launch"] = launch
    return error


def has_no_next_wait(thread: int) -> bool:
    """Whether a thread will never wait for its launches, so that another must raise their faults.

    That is so if it has ended, if it is a pool's worker between tasks, or if the process is ending.
    """
    frame, main = sys._current_frames().get(thread), threading.main_thread()
    if frame is None or (threading.current_thread() is main and not main.is_alive()):
        return True
    return (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("concurrent.futures.thread", "_worker")


def show_prints(printed: str, dropped: int) -> None:
    print(printed, end="")
    if dropped:
        print(f"lapilli: {dropped} more prints did not fit in the device's buffer", file=sys.stderr)


def first_fault(faults: list[BaseException], unrecorded: int) -> BaseException:
    """The error to raise, with the later ones as notes."""
    first, *later = faults
    for error in later[:_FURTHER_FAULTS_SHOWN]:
        first.add_note(f"A later launch failed too: {type(error).__name__}: {error}")
    if hidden := len(later[_FURTHER_FAULTS_SHOWN:]) + unrecorded:
        first.add_note(f"So did {hidden} more.")
    return first
