"""Text that shows as highlighted HTML in Jupyter, in colour in a terminal, and plain in a pipe."""

import html
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

Run = tuple[str, str]
"""A piece of text and its style, which may be empty."""
Row = list[Run]


class Fold(NamedTuple):
    """Rows that a page shows when their summary is clicked. A terminal shows only the summary, and plain text has all."""

    summary: Row
    rows: list[Row]


Part = Row | Fold

# The colours are readable on white and on black, since a page cannot always tell which it is on.
_STYLES = {
    "keyword": ("color:#9a5fe0", "35"),
    "type": ("color:#13929b", "36"),
    "number": ("color:#c96a12", "33"),
    "string": ("color:#2e9a48", "32"),
    "comment": ("color:#85898f", "90"),
    "source": ("color:#3b82e6;font-weight:bold", "1;34"),
    "note": ("color:#c96a12;font-style:italic", "33"),
    "added": ("color:#2e9a48", "32"),
    "removed": ("color:#e0504a", "31"),
    "heading": ("font-weight:bold", "1"),
}
MONOSPACE = "font-family:monospace;font-size:13px;line-height:17px;white-space:pre;text-align:left"

_ASSEMBLY = re.compile(
    r"""(?P<comment>;.*)
    |(?P<string>"[^"]*")
    |(?P<name>[%@!$][-\w.$]+)
    |(?P<type>\b(?:i\d+|float|double|ptr|void|label)\b)
    |(?P<number>-?\b\d[\w.+-]*)
    |(?P<keyword>\bOp\w+|(?<==\ )[a-z]+|^\s*[a-z]+\b(?![\w.]*:))""",
    re.VERBOSE,
)


def assembly_row(text: str) -> Row:
    """Highlights a line of LLVM IR or of SPIR-V."""
    row, position = [], 0
    for match in _ASSEMBLY.finditer(text):
        row += [
            (text[position : match.start()], ""),
            (match.group(), match.lastgroup if match.lastgroup in _STYLES else ""),
        ]
        position = match.end()
    return [*row, (text[position:], "")]


def python_rows(text: str) -> list[Row]:
    from pygments.lexers import PythonLexer
    from pygments.token import Comment, Keyword, Name, Number, Operator, String

    styles = {
        Keyword: "keyword",
        Operator.Word: "keyword",
        Name.Decorator: "keyword",
        Name.Builtin: "type",
        Number: "number",
        String: "string",
        Comment: "comment",
    }
    rows: list[Row] = [[]]
    for _, token, value in PythonLexer().get_tokens_unprocessed(text.removesuffix("\n")):
        style = next((style for kind, style in styles.items() if token in kind), "")
        first, *others = value.split("\n")
        rows[-1].append((first, style))
        rows += [[(part, style)] for part in others]
    return rows


def table(heading: Sequence[str], rows: Iterable[Sequence[str]], numeric: Iterable[int] = ()) -> list[Row]:
    """Lines columns up. Those in `numeric` go to the right."""
    cells, right = [heading, *rows], set(numeric)
    widths = [max(len(row[column]) for row in cells) for column in range(len(heading))]

    def line(row: Sequence[str]) -> str:
        return "  ".join(
            (str.rjust if column in right else str.ljust)(cell, widths[column]) for column, cell in enumerate(row)
        )

    return [[(line(row).rstrip(), "" if row is not heading else "heading")] for row in cells]


def row_html(row: Row) -> str:
    return "".join(
        f'<span style="{_STYLES[style][0]}">{html.escape(text)}</span>' if style else html.escape(text)
        for text, style in row
    )


def plain(row: Row) -> str:
    return "".join(text for text, _ in row)


def coloured(rows: list[Row]) -> str:
    lines = (
        "".join(f"\x1b[{_STYLES[style][1]}m{text}\x1b[0m" if style else text for text, style in row) for row in rows
    )
    return "\n".join(lines)


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def _part_html(part: Part) -> str:
    if isinstance(part, Fold):
        summary = f'<summary style="cursor:pointer">{row_html(part.summary)}</summary>'
        return f"<details>{summary}{''.join(map(_part_html, part.rows))}</details>"
    if any(style == "note" for _, style in part):
        # A sentence wraps in a narrow window, under its own start. Code scrolls.
        text = plain(part)
        indent = round(0.6 * (len(text) - len(text.lstrip())), 1)
        words = row_html([(part[0][0].lstrip(), part[0][1]), *part[1:]])
        return f'<div style="white-space:pre-wrap;padding-left:{indent}em">{words}</div>'
    return f"<div>{row_html(part) or ' '}</div>"


def parts_html(parts: Iterable[Part]) -> str:
    return f'<div style="{MONOSPACE};overflow-x:auto">{"".join(map(_part_html, parts))}</div>'


class Display:
    """`str` gives its plain text, with nothing folded away."""

    def __init__(self, rows: Sequence[Part], page: str | None = None) -> None:
        self._rows, self._page = rows, page

    def __str__(self) -> str:
        unfolded = ([part.summary, *part.rows] if isinstance(part, Fold) else [part] for part in self._rows)
        return "\n".join(plain(row) for rows in unfolded for row in rows)

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    def __repr__(self) -> str:
        rows = [part.summary if isinstance(part, Fold) else part for part in self._rows]
        return coloured(rows) if wants_colour() else "\n".join(map(plain, rows))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._page or parts_html(self._rows)}
