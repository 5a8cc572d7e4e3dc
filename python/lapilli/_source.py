"""Finds the source of a function."""

import ast
import inspect
import linecache
import os
import sys
import time
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType
from weakref import WeakKeyDictionary

_IMPORTED_AT = time.time()
_known: WeakKeyDictionary[FunctionType, tuple[CodeType, "Source"]] = WeakKeyDictionary()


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


def label(filename: str) -> str:
    """A file or cell as a traceback names it."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell = shell.compile.format_code_name(filename) if shell else None
    return " ".join(cell) if cell else f'File "{filename}"'


def remember(function: FunctionType) -> None:
    """Reads a function's source as it is being defined, before its file can change."""
    linecache.checkcache(function.__code__.co_filename)
    try:
        _known[function] = (function.__code__, _read(function))
    except NoSourceError:
        # It is reported if the function is ever compiled.
        return


def note_source(function: FunctionType, source: Source) -> None:
    _known[function] = (function.__code__, source)


def source_of(function: FunctionType) -> Source:
    code = function.__code__
    if function not in _known or _known[function][0] is not code:
        linecache.checkcache(code.co_filename)
        source = _read(function)
        if _has_changed(code):
            raise NoSourceError(f"the file of `{code.co_name}` has changed since it was imported: import it again")
        _known[function] = (code, source)
    return _known[function][1]


def _read(function: FunctionType) -> Source:
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    try:
        if code.co_name == "<lambda>":
            return _read_lambda(code, lines)
        block = inspect.getblock(lines[code.co_firstlineno - 1 :])
    except (SyntaxError, tokenize.TokenError, ValueError):
        block = []
    if not block:
        raise NoSourceError(
            f"the source of `{code.co_name}` cannot be found. Define it in a file or a cell, "
            "not in `exec`, `python -c` or Python's own prompt."
        )
    return Source(code.co_name, code.co_filename, code.co_firstlineno, "".join(block))


def _read_lambda(code: CodeType, lines: list[str]) -> Source:
    spans = [(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end]

    def holds_code(node: ast.Lambda) -> bool:
        start, end = (node.body.lineno, node.body.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
        return node.lineno == code.co_firstlineno and all(start <= span <= end for span in spans)

    nodes = [node for node in ast.walk(ast.parse("".join(lines))) if isinstance(node, ast.Lambda) and holds_code(node)]
    node = max(nodes, key=lambda node: node.col_offset)
    own = lines[node.lineno - 1 : node.end_lineno]
    end = len("".join(own[:-1]).encode()) + (node.end_col_offset or 0)
    return Source(code.co_name, code.co_filename, node.lineno, "".join(own), (node.col_offset, end))


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _has_changed(code: CodeType) -> bool:
    """Whether a file that was saved during this process no longer compiles to this code."""
    filename = code.co_filename
    if not os.path.isfile(filename) or os.path.getmtime(filename) < _IMPORTED_AT:
        return False
    try:
        module = compile("".join(linecache.getlines(filename)), filename, "exec", dont_inherit=True)
    except SyntaxError:
        return True

    return all(
        essence(other) != essence(code) for other in nested_code(module) if other.co_firstlineno == code.co_firstlineno
    )


def essence(code: CodeType) -> object:
    """What a function does, apart from its comments and its place."""
    constants = [repr(constant) for constant in code.co_consts if not isinstance(constant, CodeType)]
    return code.co_code, code.co_names, code.co_varnames, constants
