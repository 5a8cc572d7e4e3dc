"""Finds the source of a function.

The compiler reads text, but the function that Python has is its code object, and the two can disagree: a file is edited,
a module is reloaded, a magic compiles its cell under another name. So a definition is taken as a function's source only
if it compiles to that function's code. `texts` says where to look, and `bytecode` makes the comparison.
"""

import ast
import functools
import os
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import CodeType, FunctionType
from typing import Any

from . import texts
from .bytecode import PRIVATE_NAME, Definition, compiles_to, definitions, nested_code
from .texts import Text


class NoSourceError(Exception):
    """Its text says why, and what to do."""


@dataclass(frozen=True)
class Source:
    """The whole lines that hold a function."""

    function: str
    filename: str
    first_line: int
    text: str
    lambda_bytes: tuple[int, int] | None = None

    @property
    def label(self) -> str:
        return label(self.filename)

    def parsable(self) -> Text:
        """The function alone, as a module. A line is put above it, so that every column stays where it was."""
        if self.lambda_bytes:
            start, end = self.lambda_bytes
            text = "(\n" + " " * start + self.text.encode()[start:end].decode() + ")"
        else:
            text = ("if 1:\n" if self.text.lstrip("\f")[0] in " \t" else "\n") + self.text
        return Text.of(self.filename, text, self.first_line - 1)


# For each live code object, its source, or else the text that is most likely to hold it. The key is the object's `id`,
# since code objects from different files can be equal.
_known: dict[int, Source | Text] = {}


def _note(code: CodeType, found: Source | Text) -> None:
    if id(code) not in _known:
        weakref.finalize(code, _known.pop, id(code), None).atexit = False
    _known[id(code)] = found


def label(filename: str) -> str:
    """A file or cell as a traceback names it."""
    shell = texts.running_shell()
    cell = shell.compile.format_code_name(filename) if shell else None
    return " ".join(cell) if cell else f'File "{filename}"'


def remember(function: FunctionType) -> None:
    """Keeps the text of a function's file as the function is being defined, before the file can change."""
    if id(function.__code__) not in _known:
        _note(function.__code__, texts.current(function))


def note_source(function: FunctionType, source: Source) -> None:
    """Records the source from which we have compiled a function ourselves."""
    _note(function.__code__, source)


def note_inner_sources(code: CodeType, source: Source) -> None:
    """Records where to look for the functions that are defined within code that we have compiled ourselves."""
    for inner in list(nested_code(code))[1:]:
        _note(inner, source.parsable())


def source_of(function: FunctionType) -> Source:
    code = function.__code__
    known = _known.get(id(code))
    if isinstance(known, Source):
        return known
    for text in texts.candidates(function, known):
        for source in _sources_in(text, code, function.__globals__):
            _note(code, source)
            return source
    if os.path.isfile(code.co_filename):
        raise NoSourceError(
            f"the file of `{code.co_name}` has changed since it was imported, or an import hook has rewritten its code: "
            "import it again"
        )
    raise NoSourceError(
        f"the source of `{code.co_name}` cannot be found. Define it in a file or a cell, "
        "or pass `exec` a string after `lapilli` has been imported."
    )


def _sources_in(text: Text, code: CodeType, namespace: dict[str, Any]) -> Iterator[Source]:
    """The definitions in a text, or in what Python made of the text, that compile to the code."""
    for version in _versions(text, code):
        for definition in _definitions_in(version, code):
            if compiles_to(definition, code, namespace):
                yield _cut_out(version, definition.node, code.co_name)


def _versions(text: Text, code: CodeType) -> Iterator[Text]:
    """A text as it is written, and then with each change that would alter the meaning of a function in it."""
    yield text
    shell = texts.running_shell()
    for definition in _definitions_in(text, code):
        if definition.class_name and definition.has_private_names:
            prefix = f"_{definition.class_name.lstrip('_')}"
            yield replace(text, lines=[PRIVATE_NAME.sub(prefix, line) for line in text.lines])
        if shell and shell.ast_transformers:
            transformed = ast.unparse(shell.transform_ast(ast.parse(ast.unparse(definition.node)))) + "\n"
            yield Text.of(text.filename, transformed, _cut_out(text, definition.node, code.co_name).first_line)


def _definitions_in(text: Text, code: CodeType) -> list[Definition]:
    """The definitions with the code's name, from the nearest to its position."""
    return sorted(definitions("".join(text.lines), code.co_name), key=functools.partial(_distance, text, code))


def _distance(text: Text, code: CodeType, definition: Definition) -> tuple[int, bool]:
    """Orders definitions by line, and lambdas on one line by whether they span the code's columns."""
    node = definition.node
    start, end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
    spans = ((line, column) for line, _, column, stop in code.co_positions() if line and column is not None and stop)
    is_elsewhere = isinstance(node, ast.Lambda) and not all(start <= span <= end for span in spans)
    return abs(_first_line(text, node) + text.first_line - 1 - code.co_firstlineno), is_elsewhere


def _first_line(text: Text, node: ast.stmt | ast.expr) -> int:
    """The line of a definition's first `@`, which brackets can put above the decorator itself."""
    decorators = getattr(node, "decorator_list", None)
    if not decorators:
        return node.lineno
    return next(line for line in range(decorators[0].lineno, 0, -1) if text.lines[line - 1].lstrip().startswith("@"))


def _cut_out(text: Text, node: ast.stmt | ast.expr, name: str) -> Source:
    first = _first_line(text, node)
    lines = text.lines[first - 1 : node.end_lineno]
    end = len("".join(lines[:-1]).encode()) + (node.end_col_offset or 0)
    lambda_bytes = (node.col_offset, end) if isinstance(node, ast.Lambda) else None
    return Source(name, text.filename, first + text.first_line - 1, "".join(lines), lambda_bytes)
