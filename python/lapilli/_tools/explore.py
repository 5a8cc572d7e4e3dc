"""Every stage of a kernel side by side, linked by line.

A style sheet lights the counterparts of the line that is pointed at, and a handler scrolls to them. Where a page drops
both, as it does for an untrusted notebook, each line of source still shares its colour and number with its code.
"""

import html
import itertools

from .._display import MONOSPACE, Display, Row, assembly_row, plain, row_html
from .._native import Compiled
from .source import Where, source_rows
from .stages import NOT_WHAT_RAN, Listing, sections, spirv_listing

Column = list[tuple[Row, Where | None]]

# Jupyter keeps `rgba` in an untrusted notebook, and drops other ways of writing a colour with transparency.
_COLOURS = ("38,128,217", "217,128,38", "38,217,68", "187,38,217", "217,38,38", "38,217,202", "200,190,30", "68,38,217")
_PANE = f"{MONOSPACE};position:relative;overflow:auto;max-height:420px;border:1px solid rgba(128,128,128,0.4)"
_LIT = "background-color:rgba(255,196,0,0.22)!important;box-shadow:inset 4px 0 #e6a700"
_SCROLL = (
    "const row = event.target.closest('.lapilli-explore [class]');"
    "if (row) for (const pane of this.querySelectorAll('b + div')) {"
    "const first = pane.getElementsByClassName(row.className)[0];"
    "if (first && !pane.contains(row) && Math.abs(first.offsetTop - pane.scrollTop - pane.clientHeight / 2) > pane.clientHeight / 2 - 20)"
    "pane.scrollTop = first.offsetTop - pane.clientHeight / 4; }"
)


def _class(where: Where) -> str:
    return f"lapilli-{where[0]}-{where[1]}"


def _code(listing: Listing) -> Column:
    """The functions of a module, without the declarations before and after them."""
    return [(assembly_row(text), where) for name, section in sections(listing) if name for text, where in section]


def _pane(title: str, column: Column, colours: dict[Where, str]) -> str:
    def line(row: Row, where: Where | None) -> str:
        content = row_html([(f"{where[1] if where else '':>4} ", "comment"), *row])
        if where not in colours:
            return f"<div>{content}</div>"
        return f'<div class="{_class(where)}" style="background-color:rgba({colours[where]},0.15)">{content}</div>'

    lines = f'<div style="display:inline-block;min-width:100%">{"".join(itertools.starmap(line, column))}</div>'
    pane = f'<div style="{_PANE}">{lines}</div>'
    # In a narrow window, a pane moves below the others.
    return f'<div style="flex-grow:1;width:330px;max-width:100%"><b>{title}</b>{pane}</div>'


def explore(compiled: Compiled) -> Display:
    source: Column = [(row, where) for where, row in source_rows(compiled).items()]
    # The CPU has no barriers and no groups, so its LLVM IR would have no counterpart in the SPIR-V.
    for_gpu = compiled.on_gpu()
    llvm, spirv = _code(for_gpu.llvm_rows(True)), _code(spirv_listing(for_gpu))
    colours = dict(zip(sorted({where for _, where in llvm + spirv if where}), itertools.cycle(_COLOURS)))
    lit = ",".join(f".lapilli-explore:has(.{_class(where)}:hover) .{_class(where)}" for where in colours)
    if compiled.is_native:
        statistics = NOT_WHAT_RAN.replace("This SPIR-V is", "These listings are")
    else:
        statistics = ", ".join(map(": ".join, compiled.executable()[0])) or "The driver gives no statistics."
    panes = "".join(_pane(*pane, colours) for pane in [("Python", source), ("LLVM IR", llvm), ("SPIR-V", spirv)])
    page = (
        f'<div class="lapilli-explore" style="width:100%" onmouseover="{html.escape(_SCROLL)}"><style>{lit}{{{_LIT}}}</style>'
        f'<div style="display:flex;flex-wrap:wrap">{panes}</div><div>{html.escape(statistics)}</div></div>'
    )
    return Display([*_by_line(source, llvm, spirv), [(statistics, "comment")]], page)


def _by_line(source: Column, llvm: Column, spirv: Column) -> list[Row]:
    """For a terminal: under each line of source, its LLVM IR beside its SPIR-V."""
    rows: list[Row] = []
    by_line: dict[Where | None, tuple[list[Row], list[Row]]] = {}
    for side, column in enumerate((llvm, spirv)):
        for code, place in column:
            by_line.setdefault(place, ([], []))[side].append(code)
    for row, where in source:
        rows.append([(f"{where[1] if where else '':4}  ", "comment"), *row])
        lefts, rights = by_line.get(where, ([], []))
        for left, right in itertools.zip_longest(lefts, rights, fillvalue=Row()):
            text = plain(left).strip()
            rows.append(
                [(" " * 10, ""), *assembly_row(f"{text if len(text) <= 62 else text[:59] + '...':62} | "), *right]
            )
    return rows
