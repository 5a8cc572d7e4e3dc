"""Text that shows as highlighted HTML in Jupyter, in colour in a terminal, and plain in a pipe."""

import html
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

Run = tuple[str, str]
"""A piece of text and its style, which may be empty."""
Row = list[Run]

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
    |(?P<name>[%@!][-\w.$]+)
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


def coloured(rows: list[Row]) -> str:
    lines = (
        "".join(f"\x1b[{_STYLES[style][1]}m{text}\x1b[0m" if style else text for text, style in row) for row in rows
    )
    return "\n".join(lines)


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


class Display:
    """`str` gives its plain text."""

    def __init__(self, rows: list[Row], page: str | None = None) -> None:
        self._rows, self._page = rows, page

    def __str__(self) -> str:
        return "\n".join("".join(text for text, _ in row) for row in self._rows)

    def __contains__(self, text: str) -> bool:
        return text in str(self)

    def __repr__(self) -> str:
        return coloured(self._rows) if wants_colour() else str(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        lines = "\n".join(map(row_html, self._rows))
        return {
            "text/plain": repr(self),
            "text/html": self._page or f'<pre style="{MONOSPACE};overflow-x:auto">{lines}</pre>',
        }
