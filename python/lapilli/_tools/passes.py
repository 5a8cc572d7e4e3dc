"""The pipeline from the typed kernel to its code: what each pass took, what it changed, and what it could not do."""

import itertools

from .._display import Display, Fold, Part, Row, assembly_row, parts_html, plain, table
from .._native import Compiled, Pass
from .source import source_rows, staleness
from .spirv_names import with_names
from .stages import diff_rows
from .subjects import NothingToShow

# The overview holds every pass, so it cuts each one's rows short.
_FOLDED_ROWS = 120
_QUICK = (
    "This variant was compiled quickly, without unrolling, coarsening or wide accesses. Tuning replaces it once its "
    "launches have taken 2 ms."
)


def _change(before: Pass | None, after: Pass, most: int | None = None) -> tuple[str, list[Row]]:
    """A summary and the diff, or for a pass that starts a language, its listing."""
    if before is None or before.language != after.language:
        lines = after.text.splitlines()
        shown = with_names(lines[:most]) if after.language == "SPIR-V" else lines[:most]
        return f"{len(lines)} lines of {after.language}", [assembly_row(line.expandtabs()) for line in shown]
    rows = diff_rows(before.text, after.text) if before.text != after.text else []
    added, removed = (sum(row[0][1] == style for row in rows) for style in ("added", "removed"))
    return f"+{added} -{removed}" if rows else "", rows[:most]


def _missed(compiled: Compiled, passes: list[Pass]) -> list[Row]:
    lines, sources = source_rows(compiled), compiled.sources
    rows: list[Row] = []
    missed = sorted({(where, reason) for own in passes for where, reason in own.missed})
    for where, reasons in itertools.groupby(missed, key=lambda entry: entry[0]):
        rows.append([(f"{sources[where[0]][0]}, line {where[1]}: {plain(lines[where]).strip()}", "source")])
        rows += [[(f"  {reason}", "note")] for _, reason in reasons]
    return [[], [("Not optimised", "heading")], *rows] if rows else []


def _tuning(compiled: Compiled) -> list[Row]:
    if timed := sorted(compiled.tuning, key=lambda row: row[1]):
        rows = [["chosen" * is_chosen, f"{1e3 * seconds:.4f}", schedule] for schedule, seconds, is_chosen in timed]
        return [[], *table(["", "ms", "the variants that tuning tried"], rows, numeric=[1])]
    if compiled.is_native:
        return []
    return [[], [(_QUICK if compiled.schedule == "quick" else f"Not tuned yet. Schedule: {compiled.schedule}", "note")]]


def passes(compiled: Compiled, name: str | None) -> Display:
    every = compiled.passes()
    steps = list(zip([None, *every], every, strict=False))
    if name is not None:
        return _one(compiled, [step for step in steps if name in (step[1].name, *step[1].name.split("+"))], name, every)
    changes = [_change(before, after, _FOLDED_ROWS) for before, after in steps]
    cells = [[own.name, f"{1e3 * own.seconds:.2f}", summary] for own, (summary, _) in zip(every, changes, strict=True)]
    # Typing ended before this compilation began.
    cells[0][1] = ""
    total = ["in all", f"{1e3 * sum(own.seconds for own in every):.2f}", ""]
    heading, *rows, last = table(["pass", "ms", "lines added and removed"], [*cells, total], numeric=[1])
    parts: list[Part] = [*staleness(compiled, ""), heading]
    for own, row, (_, shown) in zip(every, rows, changes, strict=True):
        more: list[Row] = [[(f"... `%passes {compiled.sources[0][0]} {own.name}` shows the rest", "comment")]]
        parts.append(Fold(row, shown + more * (len(shown) == _FOLDED_ROWS)) if shown else [(plain(row), "comment")])
    # On a page, a fold starts with a marker, so the other rows of the table move over too.
    aligned = [part if isinstance(part, Fold) else [("  ", ""), *part] for part in [*parts, last]]
    below = [*_missed(compiled, every), *_tuning(compiled)]
    return Display([*parts, last, *below], parts_html([*aligned, *below]))


def _one(compiled: Compiled, steps: list[tuple[Pass | None, Pass]], name: str, every: list[Pass]) -> Display:
    if not steps:
        raise NothingToShow(f"no pass `{name}` ran. These did: {', '.join(dict.fromkeys(own.name for own in every))}")
    rows: list[Row] = []
    for before, after in steps:
        summary, shown = _change(before, after)
        rows += [[(f"; {after.name}, {1e3 * after.seconds:.2f} ms: {summary or 'no change'}", "heading")], *shown]
    return Display([*rows, *_missed(compiled, [after for _, after in steps])])
