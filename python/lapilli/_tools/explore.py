"""Every stage of a kernel side by side, linked by line.

There is no script. Pointing works through a style sheet, and where a page drops that too, as it does for an untrusted
notebook, each line of source still shares its colour and number with its code.
"""

import html
import itertools

from .._display import MONOSPACE, Display, Row, assembly_row, row_html
from .._native import Compiled
from .stages import NOT_WHAT_RAN, Listing, Where, plain, source_rows

Column = list[tuple[Row, Where | None]]

_HUES = (210, 30, 130, 290, 0, 175, 55, 250)
_PANE = f"{MONOSPACE};overflow:auto;max-height:560px;border:1px solid rgba(128,128,128,0.4)"


def _class(where: Where) -> str:
    return f"lapilli-{where[0]}-{where[1]}"


def _code(listing: Listing) -> Column:
    """The functions of a module, without the declarations before and after them."""
    starts = [index for index, (text, _) in enumerate(listing) if text.startswith("define ") or " OpFunction " in text]
    ends = [index for index, (text, _) in enumerate(listing) if text in ("}", "OpFunctionEnd")]
    return [
        (assembly_row(text), where)
        for start, end in zip(starts, ends, strict=True)
        for text, where in listing[start : end + 1]
    ]


def _pane(title: str, column: Column, hues: dict[Where, int], share: int) -> str:
    def line(row: Row, where: Where | None) -> str:
        content = row_html([(f"{where[1] if where else '':>4} ", "comment"), *row])
        if where not in hues:
            return f"<div>{content}</div>"
        return f'<div class="{_class(where)}" style="background-color:hsla({hues[where]},70%,50%,0.13)">{content}</div>'

    lines = "".join(itertools.starmap(line, column))
    pane = f'<div style="{_PANE}"><div style="display:inline-block;min-width:100%">{lines}</div></div>'
    return f'<div style="display:inline-block;vertical-align:top;width:{share}%"><b>{title}</b>{pane}</div>'


def explore(compiled: Compiled) -> Display:
    source: Column = [(row, where) for where, row in source_rows(compiled).items()]
    llvm, spirv = _code(compiled.llvm_rows(True)), _code(compiled.spirv_rows())
    hues = dict(zip(sorted({where for _, where in llvm if where}), itertools.cycle(_HUES)))
    lit = ",".join(f".lapilli-explore:has(.{_class(where)}:hover) .{_class(where)}" for where in hues)
    otherwise = NOT_WHAT_RAN if compiled.is_native else "The driver gives no statistics."
    statistics = ", ".join(f"{name}: {value}" for name, value in compiled.statistics()) or otherwise
    panes = _pane("Python", source, hues, 33) + _pane("LLVM IR", llvm, hues, 34) + _pane("SPIR-V", spirv, hues, 32)
    page = (
        f'<div class="lapilli-explore" style="width:100%"><style>{lit}{{background-color:rgba(255,196,0,0.22)!important;box-shadow:inset 4px 0 #e6a700}}</style>'
        f"{panes}<div>{html.escape(statistics)}</div></div>"
    )
    return Display([*_by_line(source, llvm, spirv), [(statistics, "comment")]], page)


def _by_line(source: Column, llvm: Column, spirv: Column) -> list[Row]:
    """For a terminal: under each line of source, its LLVM IR beside its SPIR-V."""
    rows: list[Row] = []
    for row, where in source:
        rows.append([(f"{where[1] if where else '':4}  ", "comment"), *row])
        sides = [[code for code, place in column if place == where] for column in (llvm, spirv)]
        for left, right in itertools.zip_longest(*sides, fillvalue=[]):
            text = plain(left).strip()
            rows.append(
                [(" " * 10, ""), *assembly_row(f"{text if len(text) <= 62 else text[:59] + '...':62} | "), *right]
            )
    return rows
