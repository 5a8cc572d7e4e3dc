"""Makes a function anew from its source, at its own lines and columns, without running anything around it."""

import ast
import contextlib
import types
from collections.abc import Iterable, Mapping
from typing import Any

from .lookup import Source, note_inner_sources, note_source


def definition_of(source: Source) -> ast.FunctionDef:
    """The function's tree, with no decorators, defaults or annotations. A lambda becomes a `def`."""
    text = source.parsable()
    tree = ast.increment_lineno(ast.parse("".join(text.lines)), text.first_line - 1)
    found = next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda))
    arguments = found.args
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    body: list[ast.stmt] = (
        found.body if isinstance(found.body, list) else [ast.copy_location(ast.Return(found.body), found.body)]
    )
    definition = ast.parse("def __function__(): pass").body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.args, definition.body = arguments, body
    return ast.copy_location(definition, found)


def _inner_code(code: types.CodeType) -> types.CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, types.CodeType))


def compiled(definition: ast.FunctionDef, source: Source, closure_names: Iterable[str]) -> types.CodeType:
    # Inside another function, these names become closure variables.
    outer = ast.parse(f"def outer({', '.join(closure_names)}): pass")
    assert isinstance(outer.body[0], ast.FunctionDef)
    outer.body[0].body = [definition]
    module = compile(ast.fix_missing_locations(outer), source.filename, "exec", dont_inherit=True)
    code = _inner_code(_inner_code(module)).replace(co_name=source.function, co_qualname=source.function)
    note_inner_sources(code, source)
    return code


def cells_of(function: types.FunctionType) -> dict[str, types.CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def closure_values(function: types.FunctionType) -> dict[str, Any]:
    """The closure variables that are set."""
    values = {}
    for name, cell in cells_of(function).items():
        with contextlib.suppress(ValueError):
            values[name] = cell.cell_contents
    return values


def bound(code: types.CodeType, namespace: dict[str, Any], cells: Mapping[str, types.CellType]) -> types.FunctionType:
    return types.FunctionType(code, namespace, None, None, tuple(cells[name] for name in code.co_freevars))


def bound_like(
    code: types.CodeType, model: types.FunctionType, cells: Mapping[str, types.CellType]
) -> types.FunctionType:
    """Other code with a function's globals, closure and defaults, and with some further cells."""
    function = bound(code, model.__globals__, {**cells_of(model), **cells})
    function.__defaults__, function.__kwdefaults__ = model.__defaults__, model.__kwdefaults__
    return function


def from_source(source: Source, namespace: dict[str, Any], cells: Mapping[str, types.CellType]) -> types.FunctionType:
    """A function that kernels can use, though its file may not hold that text, or may not exist."""
    function = bound(compiled(definition_of(source), source, cells), namespace, cells)
    note_source(function, source)
    return function
