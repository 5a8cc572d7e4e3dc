"""Runs a program's launches in the simulator and on devices, and compares what they leave in memory."""

import contextlib
import io
import itertools
import os
import re
import zlib
from typing import NamedTuple
from unittest import mock

import numpy as np

import lapilli as lp
from support import define

from .arguments import Accessor, Array, Number, SameAs


class Case(NamedTuple):
    # It defines a function named `kernel`.
    source: str
    options: dict
    launches: tuple
    # The name of the one class of error that the program may raise.
    fault: str | None = None
    # Whether it names an array expression whose shape is known only at run time.
    may_be_refused: bool = False


class Verdict(NamedTuple):
    # One of "agreed", "faulted" if they agreed on a fault, "refused" if that was allowed, and "failed".
    outcome: str
    # What went wrong, without the details that change as a program shrinks.
    symptom: str = ""
    device: str = ""
    details: str = ""
    # The passes that changed the program, if the campaign counts them.
    passes: frozenset = frozenset()


class _Result(NamedTuple):
    error: Exception | None
    buffers: dict
    printed: list


def _made(value):
    if isinstance(value, Number):
        return value.made()
    if isinstance(value, Accessor):
        return lp.LocalAccessor((value.size,), np.dtype(value.dtype))
    if isinstance(value, Array):
        return value.within(value.buffer())
    return tuple(map(_made, value)) if isinstance(value, tuple) else value


def _start(kernel, launch, arguments):
    size, local = launch.size, launch.local
    if launch.spelling == "sycl":
        lp.call_kernel(kernel, lp.NdRange(size[::-1], local[::-1]) if local else lp.Range(*size[::-1]), *arguments)
    elif launch.spelling == "tiles":
        kernel.tiles(size)(*arguments)
    elif local:
        kernel[tuple(extent // group for extent, group in zip(size, local, strict=True)), local](*arguments)
    else:
        kernel.forall(size)(*arguments)


def run_launch(kernel, launch, namespace, device, tool=contextlib.nullcontext):
    """`namespace` holds the kernel's globals."""
    lp.select_device(device)
    namespace.update({name: _made(value) for name, value in (launch.captured or {}).items()})
    initial = {name: value.buffer() for name, value in launch.arguments.items() if isinstance(value, Array)}
    buffers, arguments = {name: lp.asarray(buffer) for name, buffer in initial.items()}, {}
    for name, value in launch.arguments.items():
        if isinstance(value, SameAs):
            arguments[name] = arguments[value.name]
        else:
            arguments[name] = value.within(buffers[name]) if name in buffers else _made(value)
    error = None
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            with tool():
                _start(kernel, launch, arguments.values())
                lp.synchronize()
        except Exception as raised:
            error = raised
    final = {name: buffer.asnumpy() for name, buffer in buffers.items()}
    return _Result(error, final, sorted(printed.getvalue().splitlines()))


def _differences(got, expected):
    """Which elements differ in their bits. Every NaN counts as the same, and a record's padding does not count."""
    if got.dtype.names:
        fields = [_differences(got[name], expected[name]).reshape(len(got), -1) for name in got.dtype.names]
        return np.hstack(fields).any(axis=1)
    if got.dtype.kind == "c":
        return _differences(got.real, expected.real) | _differences(got.imag, expected.imag)
    if lp.issubdtype(got.dtype, np.floating):
        return ((got != expected) | (np.signbit(got) != np.signbit(expected))) & ~(np.isnan(got) & np.isnan(expected))
    return got != expected


def _symptom_of(error):
    first_line = re.sub(r"`[^`]*`|-?\d+", "_", str(error).partition("\n")[0])
    return f"{type(error).__name__}: {first_line}"


def _mismatch(launch, got, expected):
    """The symptom and the details of the first difference between two results, if there is one."""
    if type(got.error) is not type(expected.error):
        symptom = _symptom_of(got.error) if got.error else f"no {type(expected.error).__name__}"
        return symptom, f"got {got.error!r}\nexpected {expected.error!r}"
    for name, buffer in got.buffers.items():
        if buffer.tobytes() == expected.buffers[name].tobytes():
            continue
        array, wrong = launch.arguments[name], _differences(buffer, expected.buffers[name])
        inside = array.within(wrong).copy()
        array.within(wrong)[...] = False
        if wrong.any():
            return "a write outside an array", f"{wrong.sum()} elements around {name} changed"
        # After a fault the simulator stops, while other work-items on a device go on.
        if inside.any() and not expected.error:
            values = [array.within(each)[inside][:6] for each in (buffer, expected.buffers[name])]
            places = np.argwhere(inside)[:6].tolist()
            return "wrong values", f"{name} at {places}\ngot {values[0]}\nexpected {values[1]}"
    if got.printed != expected.printed and not expected.error:
        return "wrong prints", f"got {got.printed}\nexpected {expected.printed}"
    return None


# The limits that docs/language.md states, and that a program can meet by chance. NumPy itself refuses a huge operand.
_LIMITS = ("more than 64 bits", "returns a private array", "size of an array made in a kernel")


def _is_allowed_refusal(case, error):
    if isinstance(error, lp.CompileError):
        message = str(error).partition("\n")[0]
        return (case.may_be_refused and "expression" in message) or any(limit in message for limit in _LIMITS)
    return isinstance(error, ValueError) and "overlap" in str(error)


def _changing_passes(kernel):
    listings = [(own.name, own.text.partition("; assumes")[0]) for own in kernel._last_run.passes()]
    return {name for (_, before), (name, after) in itertools.pairwise(listings) if after != before}


def _tool_for(case, launch):
    """Some programs make their last launch under an inspection tool, which must not change what they do."""
    tools = [
        lambda: lp.trace_item(tuple(size // 2 for size in launch.size[:: -1 if launch.spelling == "sycl" else 1])),
        lambda: lp.profile(lines=True),
        lambda: lp.check(nan=True),
    ]
    chosen = zlib.crc32(case.source.encode()) % (4 * len(tools))
    return tools[chosen] if chosen < len(tools) and launch is case.launches[-1] else contextlib.nullcontext


def compare(case, devices):
    namespace, passes = define(case.source), set()
    kernel, outcome = lp.kernel(**case.options)(namespace["kernel"]), "agreed"
    for position, launch in enumerate(case.launches):
        references = {}
        for device in devices:
            lanes = lp.get_device(device).subgroup_size if "subgroup" in case.source else 32
            if lanes not in references:
                with mock.patch.object(lp.subgroup, "_SIMULATED_SIZE", lanes):
                    references[lanes] = run_launch(kernel, launch, namespace, "sim")
            expected = references[lanes]
            if _is_allowed_refusal(case, expected.error):
                return Verdict("refused", _symptom_of(expected.error))
            if expected.error and type(expected.error).__name__ != case.fault:
                return Verdict("failed", _symptom_of(expected.error), "sim", f"launch {position}: {expected.error}")
            got = run_launch(kernel, launch, namespace, device, _tool_for(case, launch))
            if isinstance(got.error, FloatingPointError) and re.search(r" gives .*(nan|inf)", str(got.error)):
                got = run_launch(kernel, launch, namespace, device)
            if _is_allowed_refusal(case, got.error):
                return Verdict("refused", _symptom_of(got.error))
            if mismatch := _mismatch(launch, got, expected):
                return Verdict("failed", mismatch[0], device, f"launch {position}: {mismatch[1]}")
            outcome = "faulted" if expected.error else outcome
            if os.environ.get("GENERATED_COUNTS_PASSES") and kernel._last_run:
                passes |= _changing_passes(kernel)
    return Verdict(outcome, passes=frozenset(passes))


def replay(case, devices):
    """Runs a case in this process, and exits with its failure if it has one."""
    verdict = compare(case, devices)
    if verdict.outcome == "failed":
        raise SystemExit(f"{verdict.device}: {verdict.symptom}\n{verdict.details}")
    print(verdict.outcome)
