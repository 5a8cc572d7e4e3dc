"""The source of a compiled kernel, as rows to show."""

import textwrap
from collections.abc import Iterable, Mapping

from .._display import Row, plain, python_rows
from .._native import Compiled

Where = tuple[int, int]
"""The index of a function among a variant's sources, and a line of its file."""


def source_rows(compiled: Compiled) -> dict[Where, Row]:
    """Each line of each function, highlighted and moved to the margin."""
    return {
        (index, number): row
        for index, (_, _, first, text) in enumerate(compiled.sources)
        for number, row in enumerate(python_rows(textwrap.dedent(text).expandtabs(4)), first)
    }


def annotated(
    compiled: Compiled,
    lines: Mapping[Where, Row],
    notes: Iterable[tuple[Where, str]],
    margins: Mapping[Where, str] | None = None,
) -> list[Row]:
    """The lines under the names of their functions, with each note below its line. A margin goes before the number."""
    below: dict[Where, list[str]] = {}
    for where, note in dict.fromkeys(notes):
        below.setdefault(where, []).append(note)
    rows: list[Row] = []
    sources, margins = compiled.sources, margins or {}
    width = max(map(len, margins.values()), default=0)
    for where, row in lines.items():
        name, file, first, _ = sources[where[0]]
        if where[1] == first:
            rows += [[]] * bool(rows) + [[(f"{file}, in {name}", "heading")]]
        rows.append([(margins.get(where, "").ljust(width), ""), (f"{where[1]:4}  ", "comment"), *row])
        indent = " " * (6 + (0 if width else len(plain(row)) - len(plain(row).lstrip())))
        rows += [[(f"{indent}^ {note}", "note")] for note in below.get(where, [])]
    return rows


def staleness(compiled: Compiled, prefix: str = "; ") -> list[Row]:
    notice = "This is the last launch. The next would compile anew, as after an edit to a helper or a value."
    return [[(prefix + notice, "note")]] if compiled.is_stale else []
