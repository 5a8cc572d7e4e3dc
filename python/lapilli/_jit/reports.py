"""Words the faults, races and prints that the extension reports, as Python exceptions and output."""

import sys
import tempfile
import threading

from .. import _native
from .._language.errors import Caller, CompileError, DeviceError, RaceError, launched_at

_FURTHER_FAULTS_SHOWN = 3


def internal_error(message: str, ir: str) -> CompileError:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="lapilli-bug-", suffix=".txt", delete=False) as file:
        file.write(f"lapilli {_native.__version__}\nPython {sys.version}\n\n{message}\n\n{ir}")
    summary = message.partition("\n")[0]
    return CompileError(f"this is a bug in Lapilli, not in your kernel: {summary}\nPlease report it, with {file.name}")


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
        "It allows each work-item about 65,535 iterations in all. Spread the work over more work-items or launches, "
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


def _actor(access: _native.Access) -> str:
    return "group" if access.is_of_tiles else "work-item"


def _describe(access: _native.Access) -> str:
    verb = "updates" if access.is_update else "writes" if access.writes else "reads"
    return f"{_actor(access).capitalize()} {access.work_item} {verb} it{' atomically' * access.is_atomic}:\n{access.location}"


def _advice(element: str, first: _native.Access, second: _native.Access) -> str:
    if first.is_update and second.is_update:
        return f"One update can undo the other. Use an atomic, such as `lp.atomic.add({element.partition('[')[0]}, index, value)`."
    if first.writes and second.writes and first.location == second.location:
        return f"Either may come last. Give each {_actor(first)} an element of its own, or use an atomic."
    if first.group is None:
        return "The work-items of a `Range` have no order. Write to another array, or use a second launch."
    if first.group != second.group:
        return "They are in different groups, which no barrier orders. Write to another array, or use a second launch."
    return "Nothing orders the two. Put a barrier between them."


def race_error(
    element: str, memory: str, access: _native.Access, rival: _native.Access | None, launch: str, caller: Caller
) -> RaceError:
    if rival is None:
        lines = [f"`{element}` in {memory} memory is read, and nothing has written it", _describe(access)]
        holder = "An array from `lp.empty`" if memory == "global" else f"{memory.capitalize()} memory"
        advice = f"{holder} starts with no value. Set it first."
    else:
        lines = [f"two {_actor(access)}s race on `{element}` in {memory} memory", _describe(rival), _describe(access)]
        advice = _advice(element, rival, access)
    where = launched_at(launch, caller)
    error = RaceError("\n".join([*lines, where, advice]))
    vars(error)["_launch"] = where
    return error
