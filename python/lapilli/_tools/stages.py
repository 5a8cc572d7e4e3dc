"""One stage of a kernel at a time: its types, its passes, its LLVM IR or its SPIR-V."""

import difflib
import itertools
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from .._display import Display, Row, assembly_row, python_rows, table
from .._jit.launch import normalise_arguments, prepare
from .._language.arguments import stand_ins
from .._language.functions import DeviceFunction, Kernel, live
from .._language.source.lookup import source_of
from .._native import Compiled, Grid, Launcher, NdRange, Range

Where = tuple[int, int]
"""The index of a function among a variant's sources, and a line of its file."""
Listing = list[tuple[str, Where | None]]

NOT_WHAT_RAN = "The device is the CPU, which runs machine code. This SPIR-V is what a GPU with its features would get."

_EXAMPLE_SIZE = 256
_NOTE_COLUMN = 64


class NothingToShow(ValueError):
    """Its text says what to do instead."""


def compiled_for(subject: Any, args: tuple[Any, ...]) -> Compiled:
    """The variant of a kernel, a launcher or a device function for these arguments, or with none, its last."""
    if isinstance(subject, Launcher):
        kernel: Any = subject.kernel
        return prepare(kernel, subject.grid, args)
    if isinstance(subject, Kernel):
        return _of_kernel(subject, args)
    function = getattr(subject, "py_func", subject)
    if not hasattr(function, "__code__"):
        raise NothingToShow(f"{type(subject).__name__} is neither a kernel nor a function")
    if not args and function.__code__.co_argcount:
        return _last_user(function)
    alone = Kernel(function, subject.options if isinstance(subject, DeviceFunction) else {}, [], "essential")
    grid = alone[1, 1].grid
    return alone._as_helper(grid, stand_ins(normalise_arguments(alone, grid, args, None)))


def _of_kernel(kernel: Kernel, args: tuple[Any, ...]) -> Compiled:
    if args and isinstance(args[0], Range | NdRange):
        return prepare(kernel, Grid(args[0]), args[1:])
    if args:
        return prepare(kernel, kernel._last_run.grid if kernel._last_run else _likely_grid(kernel, args), args)
    if kernel._last_run is None:
        name = kernel.__name__
        raise NothingToShow(
            f"`{name}` has not been launched on a device. Launch it, or give arguments: `{name}(Range(n), x, y)`."
        )
    return kernel._last_run


def _likely_grid(kernel: Kernel, args: tuple[Any, ...]) -> Grid:
    """A launch over the last array, for a kernel that has not shown how it is launched."""
    code = kernel.py_func.__code__
    shapes = [arg.shape for arg in args if getattr(arg, "ndim", 0)]
    shape = shapes[-1][:3] if shapes else (_EXAMPLE_SIZE,)
    if code.co_argcount == len(args):
        return kernel.forall(shape[::-1]).grid
    has_groups = any(name.startswith(("get_global", "get_local", "get_group")) for name in code.co_names)
    return Grid(NdRange(shape, (1,) * len(shape)) if has_groups else Range(*shape))


def _last_user(function: Any) -> Compiled:
    """What last ran of a kernel that calls this function."""
    source = source_of(function)
    own = (source.function, source.first_line)
    for kernel in sorted(live, key=lambda kernel: kernel.__name__):
        if kernel._last_run and any((name, line) == own for name, _, line, _ in kernel._last_run.sources[1:]):
            return kernel._last_run
    raise NothingToShow(
        f"no kernel has run with `{function.__name__}`. Give it arguments: `{function.__name__}(x, 1.0)`."
    )


def source_rows(compiled: Compiled) -> dict[Where, Row]:
    """Each line of each function, highlighted and moved to the margin."""
    return {
        (index, number): row
        for index, (_, _, first, text) in enumerate(compiled.sources)
        for number, row in enumerate(python_rows(textwrap.dedent(text).expandtabs(4)), first)
    }


def plain(row: Row) -> str:
    return "".join(text for text, _ in row)


def types(compiled: Compiled) -> Display:
    variables: dict[Where, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for where, name, kind in compiled.variables:
        variables[where][name][kind] = None
    notes = list(dict.fromkeys(compiled.notes))
    lines = source_rows(compiled)
    rows: list[Row] = []
    column = min(_NOTE_COLUMN, max(len(plain(row)) for row in lines.values()))
    for where, row in lines.items():
        name, file, first, _ = compiled.sources[where[0]]
        if where[1] == first:
            rows += [[]] * bool(rows) + [[(f"{file}, in {name}", "heading")]]
        listed = ", ".join(f"{name}: {' | '.join(kinds)}" for name, kinds in variables[where].items())
        comment = [(" " * (column - len(plain(row))) + "  # ", "comment"), (listed, "type")] if listed else []
        rows.append([(f"{where[1]:4}  ", "comment"), *row, *comment])
        indent = " " * (6 + len(plain(row)) - len(plain(row).lstrip()))
        rows += [[(f"{indent}^ {note}", "note")] for place, note in notes if place == where]
    return Display(rows)


def _interleaved(compiled: Compiled, listing: Listing) -> Iterator[Row]:
    lines, current = source_rows(compiled), None
    for text, where in listing:
        if where and where != current:
            current = where
            yield [(f"  ; {compiled.sources[where[0]][0]}, line {where[1]}: {plain(lines[where]).strip()}", "source")]
        yield assembly_row(text)


def _inputs(compiled: Compiled) -> list[Row]:
    return [[(f"; {plain(row)}", "comment")] for row in table(("input", "type", "passed as"), compiled.inputs)]


def _difference(subject: Any, now: Listing, listing_of: Any) -> list[Row]:
    kernel = getattr(subject, "kernel", subject)
    if getattr(kernel, "previous", None) is None:
        raise NothingToShow(f"no earlier definition of `{kernel.__name__}` has been launched")
    old, new = ([text for text, _ in listing] for listing in (listing_of(kernel.previous), now))
    # One more instruction renumbers all that follow, which is no change worth showing.
    before, after = ([re.sub(r"(?<=[%!])\d+", "", text) for text in texts] for texts in (old, new))
    rows: list[Row] = []
    for group in difflib.SequenceMatcher(None, before, after, autojunk=False).get_grouped_opcodes():
        rows.append([(f"@@ line {group[0][3] + 1} @@", "comment")])
        for tag, old_start, old_end, start, end in group:
            rows += [[(f"-{text}", "removed")] for text in old[old_start:old_end] if tag != "equal"]
            rows += [[(f" {text}", "") if tag == "equal" else (f"+{text}", "added")] for text in new[start:end]]
    return rows or [[("; the same as the previous definition", "comment")]]


def passes(compiled: Compiled) -> Display:
    rows: list[Row] = []
    for (_, before), (name, after) in itertools.pairwise([("", ""), *compiled.passes()]):
        if after != before:
            rows += [[(f"; after {name}", "heading")], *map(assembly_row, after.splitlines()), []]
    return Display([*rows, *_tuning(compiled)] if compiled.tuning else rows[:-1])


def _tuning(compiled: Compiled) -> list[Row]:
    timed = sorted(compiled.tuning, key=lambda row: row[1])
    rows = [["chosen" * is_chosen, f"{1e3 * seconds:.4f}", schedule] for schedule, seconds, is_chosen in timed]
    return table(["", "ms", "the variants that tuning tried"], rows, numeric=[1])


def llvm_ir(subject: Any, compiled: Compiled, raw: bool, diff: bool) -> Display:
    listing = compiled.llvm_rows(not raw)
    if diff:
        return Display(_difference(subject, listing, lambda previous: previous.llvm_rows(not raw)))
    return Display([*_inputs(compiled), *_interleaved(compiled, listing)])


def spirv(subject: Any, compiled: Compiled, diff: bool) -> Display:
    notice: list[Row] = [[(f"; {NOT_WHAT_RAN}", "note")]] if compiled.is_native else []
    compiled = compiled.on_gpu()
    listing = compiled.spirv_rows()
    if diff:
        return Display([*notice, *_difference(subject, listing, Compiled.spirv_rows)])
    return Display([*notice, *_inputs(compiled), *_interleaved(compiled, listing)])
