"""What one work-item did, line by line."""

import operator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .. import _native
from .._display import Display, Fold, Part, Row, plain, python_rows

# A longer trace of one launch shows this many rows at each end, and folds the rest.
_ROWS_AT_EACH_END = 40
_VALUE_COLUMN = 56


@dataclass(frozen=True)
class Step:
    """One assignment, or with no name, a line that assigns nothing."""

    line: int
    name: str | None
    """The variable, or the text of a target such as `out[i]`."""
    value: Any
    """A number, or the numbers of a tuple or of a small array, or else the type's name.

    With no name, it is the condition of an `if` or a `while`, or what a `return` gives.
    """
    function: str


def _value(row: _native.TraceRow) -> Any:
    if not row.numbers:
        return row.text or None
    if row.text[0] == "[":
        return np.array(row.numbers)
    is_number = len(row.numbers) == 1 and row.text == str(row.numbers[0])
    return row.numbers[0] if is_number else tuple(row.numbers)


class trace_item(Display):
    """`with lp.trace_item(item) as trace:` records the lines that one work-item runs in each launch of the block.

    `item` is the work-item's global id, or a tuple of them, in the order in which the kernel numbers its axes.
    """

    def __init__(self, item: int | tuple[int, ...]) -> None:
        super().__init__([])
        try:
            self.item = [operator.index(index) for index in (item if isinstance(item, tuple | list) else [item])]
        except TypeError:
            raise TypeError(f"a work-item is an integer or a tuple of them, not {item!r}") from None
        if not 1 <= len(self.item) <= 3 or not all(0 <= index < 2**48 for index in self.item):
            raise ValueError(f"a work-item has one to three ids, each from 0 to 2**48, so it cannot be {item!r}")
        self.steps: list[Step] = []
        """These are set when the block ends, also by a fault."""

    def __enter__(self) -> Self:
        _native.synchronize()
        _native.start_trace(self.item)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            _native.interrupt() if kind is KeyboardInterrupt else _native.synchronize()
        finally:
            rows, dropped = _native.finish_trace()
            self.steps = [
                Step(row.place[1], row.name, _value(row), row.place[0]) for row in rows if row.place and not row.is_cut
            ]
            self._rows = _shown(rows) or [[(self._nothing(), "note")]]
            if dropped:
                self._rows = [*self._rows, [("The trace is too long, so some steps are missing.", "note")]]

    def _nothing(self) -> str:
        name = self.item[0] if len(self.item) == 1 else tuple(self.item)
        if _native.is_simulating():
            return "The simulator is not traced: use `breakpoint()` there."
        return f"No launch had a work-item {name}. Give one id for each axis of the launch."


def _shown(rows: list[_native.TraceRow]) -> list[Part]:
    starts = [index for index, row in enumerate(rows) if row.place is None]
    code = {place: python_rows(place[2])[0] for place in {row.place for row in rows} if place}
    parts: list[Part] = []
    for start, end in zip(starts, [*starts[1:], len(rows)], strict=False):
        parts.append([(rows[start].text, "heading")])
        lines = _lines(rows[start + 1 : end], code)
        head, tail = slice(_ROWS_AT_EACH_END), slice(-_ROWS_AT_EACH_END, None)
        if len(lines) > 3 * _ROWS_AT_EACH_END:
            middle = lines[head.stop : tail.start]
            parts += [*lines[head], Fold([(f"... {len(middle)} more lines", "comment")], middle), *lines[tail]]
        else:
            parts += lines
    return parts


def _lines(steps: list[_native.TraceRow], code: dict[tuple[str, int, str], Row]) -> list[Row]:
    """One row for each time that a line ran, with all that it assigned."""
    merged: list[tuple[tuple[str, int, str], dict[str | None, str]]] = []
    for step in steps:
        assert step.place
        if not merged or merged[-1][0] != step.place or step.name in merged[-1][1]:
            merged.append((step.place, {}))
        text = "and later values, left out" if step.is_cut else step.text
        merged[-1][1][step.name] = f"{step.name} = {text}" if step.name and not step.is_cut else text
    functions = {place[0] for place, _ in merged}
    margin = max(map(len, functions)) + 1 if len(functions) > 1 else 0
    column = min(_VALUE_COLUMN, max((len(place[2]) for place, _ in merged), default=0))
    rows: list[Row] = []
    for place, values in merged:
        rows.append([(f"{place[0] if margin else '':{margin}}{place[1]:4}  ", "comment"), *code[place]])
        if shown := ", ".join(dict.fromkeys(filter(None, values.values()))):
            rows[-1] += [(" " * (column - len(plain(code[place]))) + "  # ", "comment"), (shown, "type")]
    return rows
