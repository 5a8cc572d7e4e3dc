"""One stage of a kernel at a time: its types, its LLVM IR, its SPIR-V or its machine code."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from .. import _native
from .._display import Display, Fold, Part, Row, assembly_row, plain, table
from .._native import Compiled
from .source import Where, annotated, source_rows, staleness
from .spirv_names import with_names
from .subjects import before_the_edit

Listing = list[tuple[str, Where | None]]

NOT_WHAT_RAN = "The device is the CPU, which runs machine code. This SPIR-V is what a GPU with its features would get."

_NOTE_COLUMN = 64
_FUNCTION = re.compile(r'define [^@]*@"?([^"(]+)|%(\w+) = OpFunction ')
_VARIABLE = re.compile(r" = (?:OpVariable|alloca) ")
_FUNCTION_END = ("}", "OpFunctionEnd")


def types(compiled: Compiled) -> Display:
    variables: dict[Where, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for where, name, kind in compiled.variables:
        variables[where][name][kind] = None
    lines = source_rows(compiled)
    column = min(_NOTE_COLUMN, max(len(plain(row)) for row in lines.values()))
    for where, row in lines.items():
        if listed := ", ".join(f"{name}: {' | '.join(kinds)}" for name, kinds in variables[where].items()):
            row += [(" " * (column - len(plain(row))) + "  # ", "comment"), (listed, "type")]
    return Display([*staleness(compiled, ""), *annotated(compiled, lines, compiled.notes)])


def spirv_listing(compiled: Compiled, names_blocks: bool = True) -> Listing:
    texts, places = zip(*compiled.spirv_rows(), strict=True)
    return list(zip(with_names(list(texts), names_blocks), places, strict=True))


def sections(listing: Listing) -> Iterator[tuple[str | None, Listing]]:
    """Each function with its name, and with None, what lies before, between and after them."""
    name, start = None, 0
    for index, (text, _) in enumerate(listing):
        if opening := _FUNCTION.match(text):
            yield None, listing[start:index]
            name, start = opening[1] or opening[2], index
        elif text in _FUNCTION_END:
            yield name, listing[start : index + 1]
            start = index + 1
    yield None, listing[start:]


def _folded(compiled: Compiled, listing: Listing) -> Iterator[Part]:
    """The user's functions with their source between the instructions, and all else folded away."""
    lines, sources, inputs = source_rows(compiled), compiled.sources, compiled.inputs
    own = {re.sub(r"\W", "_", source[0], flags=re.ASCII) for source in sources[1:]}
    rows = [[(f"; {plain(row)}", "comment")] for row in table(("input", "type", "passed as"), inputs)]
    yield Fold([(f"; {len(inputs)} inputs", "comment")], rows)
    is_kernel = True
    for name, section in sections(listing):
        if name and (is_kernel or re.sub(r"\W", "_", re.sub(r"[._]\d+$", "", name), flags=re.ASCII) in own):
            is_kernel, current = False, None
            for are_variables, run in itertools.groupby(section, key=lambda row: bool(_VARIABLE.search(row[0]))):
                if are_variables:
                    rows = [assembly_row(text) for text, _ in run]
                    yield from [Fold([(f"; {len(rows)} variables", "comment")], rows)] if len(rows) > 4 else rows
                    continue
                for text, where in run:
                    if where and where != current:
                        current, source = where, plain(lines[where]).strip()
                        yield [(f"  ; {sources[where[0]][0]}, line {where[1]}: {source}", "source")]
                    yield assembly_row(text)
        elif any(text and not text.startswith(";") for text, _ in section):
            what = f"{name}, from the library" if name else "declarations"
            yield Fold([(f"; {what}: {len(section)} lines", "comment")], [assembly_row(text) for text, _ in section])


def diff_rows(old: str, new: str) -> list[Row]:
    styles = {"@": "comment", "+": "added", "-": "removed", " ": ""}
    return [[(row, styles[row[0]])] for row in _native.diff(old, new)]


def _difference(subject: Any, compiled: Compiled, listing_of: Callable[[Compiled], Listing]) -> list[Row]:
    old, new = (
        "\n".join(text for text, _ in listing_of(variant) if not text.startswith("; Bound"))
        for variant in (before_the_edit(subject, compiled), compiled)
    )
    return [*staleness(compiled), *(diff_rows(old, new) or [[("; the same as the previous definition", "comment")]])]


def llvm_ir(subject: Any, compiled: Compiled, raw: bool, diff: bool) -> Display:
    if diff:
        return Display(_difference(subject, compiled, lambda variant: variant.llvm_rows(not raw)))
    return Display([*staleness(compiled), *_folded(compiled, compiled.llvm_rows(not raw))])


def spirv(subject: Any, compiled: Compiled, diff: bool) -> Display:
    notice: list[Row] = [[(f"; {NOT_WHAT_RAN}", "note")]] if compiled.is_native else []
    if diff:
        return Display([*notice, *_difference(subject, compiled, lambda variant: spirv_listing(variant, False))])
    compiled = compiled.on_gpu()
    return Display([*notice, *staleness(compiled), *_folded(compiled, spirv_listing(compiled))])


def _machine_row(text: str) -> Row:
    """Highlights a line of a CPU's or a GPU's assembly."""
    if re.match(r"[\w.$]+:", text):
        return [(text, "source")]
    code = re.fullmatch(r"(\s*[a-z][\w.]*)([^;#]*)(.*)", text := text.expandtabs())
    return [(code[1], "keyword"), (code[2], ""), (code[3], "comment")] if code else [(text, "comment")]


def assembly(compiled: Compiled) -> Display:
    statistics, listings = compiled.executable()
    mark = "#" if compiled.is_native else ";"
    parts: list[Part] = [*staleness(compiled, f"{mark} ")]
    if not listings:
        what = "no machine code, only these statistics" if statistics else "neither machine code nor statistics"
        parts.append(
            [(f"; The driver of {compiled.device_name} gives {what}. The device `cpu` shows its code.", "note")]
        )
    parts += [[(f"; {name}: {value}", "")] for name, value in statistics]
    for name, text in listings[:-1]:
        parts.append(Fold([(f"; {name}", "comment")], [[(f"; {line}", "comment")] for line in text.splitlines()]))
    for _, text in listings[-1:]:
        parts += map(_machine_row, text.splitlines())
    return Display(parts)
