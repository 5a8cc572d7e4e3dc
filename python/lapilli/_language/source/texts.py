"""The texts that may hold a function's definition: versions of its file, the cells of a session, and compiled strings."""

import ast
import io
import itertools
import linecache
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Any, Self

from . import strings
from .bytecode import parsed


@dataclass(frozen=True)
class Text:
    """Lines of Python, and the place where the user sees the first of them."""

    filename: str
    lines: list[str]
    first_line: int = 1

    @classmethod
    def of(cls, filename: str, text: str, first_line: int = 1) -> Self:
        """Splits lines as Python's parser does. `str.splitlines` also splits at form feeds and Unicode's separators."""
        return cls(filename, io.StringIO(text, newline=None).readlines(), first_line)


def running_shell() -> Any:
    """IPython's shell, or None. This never imports IPython."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def current(function: FunctionType) -> Text:
    """The function's file as it is now, or its cell."""
    filename = function.__code__.co_filename
    linecache.checkcache(filename)
    return Text(filename, linecache.getlines(filename, function.__globals__))


def candidates(function: FunctionType, likeliest: Text | None) -> Iterator[Text]:
    """Each text is read only if those before it did not hold the function."""
    code, namespace = function.__code__, function.__globals__
    if likeliest:
        yield likeliest
    # The cache may still have the version that was imported.
    yield Text(code.co_filename, linecache.getlines(code.co_filename, namespace))
    # `%autoreload` compiles a function that is new to a module under the filename "<string>".
    for filename in (code.co_filename, namespace.get("__file__")):
        if isinstance(filename, str) and not filename.startswith("<"):
            yield Text(filename, linecache.updatecache(filename, namespace))
    if shell := running_shell():
        for cell in _cells(shell, code.co_filename):
            if any(code.co_name.strip("<>") in line for line in cell.lines):
                yield from _with_magic_bodies(shell, cell)
    if os.path.isfile(code.co_filename):
        return
    typed = strings.typed_statements() if code.co_filename.startswith("<stdin") else ()
    for string in itertools.chain(typed, strings.compiled_strings(code.co_filename)):
        if code.co_name.strip("<>") in string:
            yield Text.of(code.co_filename, string)


def _cells(shell: Any, first: str) -> Iterator[Text]:
    """The session's cells: the one with the given filename, and then the others, from the newest."""
    history = shell.history_manager.input_hist_parsed if shell.history_manager else []
    cells = reversed(list(shell.compile._filename_map.items()))
    for filename, number in sorted(cells, key=lambda cell: cell[0] != first):
        yield Text(filename, linecache.getlines(filename))
        # IPython fills `linecache` by `str.splitlines`. Its history has the text that it really compiled.
        if 0 <= number < len(history):
            yield Text.of(filename, history[number])


def _with_magic_bodies(shell: Any, text: Text) -> Iterator[Text]:
    """A cell, and the code that it passes as strings to magics such as `%%time`, which compile it themselves."""
    yield text
    tree = parsed("".join(text.lines))
    for node in ast.walk(tree) if tree else ():
        match node:
            case ast.Call(ast.Attribute(attr="run_cell_magic" | "run_line_magic"), [_, *arguments]):
                # The first argument is the rest of the magic's own line, and the second starts on the next.
                for line, argument in enumerate(arguments, text.first_line + node.lineno - 1):
                    if isinstance(argument, ast.Constant) and isinstance(body := argument.value, str) and body.strip():
                        yield from _magic_body(shell, text.filename, body, line)


def _magic_body(shell: Any, filename: str, body: str, line: int) -> Iterator[Text]:
    try:
        python = shell.input_transformer_manager.transform_cell(body.lstrip("\n"))
    except (SyntaxError, RuntimeError):
        # The magic is for another language.
        return
    blank_lines = len(body) - len(body.lstrip("\n"))
    yield from _with_magic_bodies(shell, Text.of(filename, python, line + blank_lines))
