"""Makes a device function of a loop nest.

Its source is the nest's own lines under a new `def`, so that errors show the user's text at its own place:

    for i in prange(n):             def f(__loops__, total, a, bins):
        total += a[i]                   for i in (__loops__[0]):
        bins[a[i]] += 1                     total += a[i]
                                            __atomic__.add(bins[a[i], ...], 1)
                                        return (total, )

The caller passes each loop what it is to iterate over: a range, or a tuple of one index.
"""

import ast
import dataclasses
import types
from collections.abc import Iterable

from ..._language.source.lookup import Source
from ..._language.source.rebuild import from_source
from . import atomics
from .updates import Update


def outlined(
    source: Source,
    namespace: dict[str, object],
    nest: list[ast.For],
    reductions: list[str],
    inputs: list[str],
    unset: Iterable[str],
    atomic: Iterable[Update],
) -> types.FunctionType:
    """The function takes the loops, the reductions and the inputs, and returns the reductions."""
    outermost, innermost, first = nest[0], nest[-1], nest[-1].body[0]
    lines = [line.encode() for line in source.text.split("\n")]
    margin = lines[outermost.lineno - source.first_line][: outermost.col_offset].decode()
    edits: dict[ast.expr | ast.stmt, str] = {loop.iter: f"(__loops__[{axis}])" for axis, loop in enumerate(nest)}
    cells = {"__atomic__": types.CellType(atomics)}
    for update in sorted(atomic, key=lambda update: (update.statement.lineno, update.statement.col_offset)):
        operands = [ast.unparse(update.operand)]
        if update.has_axes:
            function, leaves = _on_elements(update.operand, source)
            operands = [f"__element_{len(cells)}__", *leaves]
            cells[operands[0]] = types.CellType(function)
        edits[update.statement] = f"__atomic__.{update.operation}({_as_view(update.target)}, {', '.join(operands)})"
    # A body on the line of its `for` gets a line to itself, so that an error shows none of our text.
    is_split = first.lineno == innermost.iter.end_lineno
    indent = lines[innermost.lineno - source.first_line][: innermost.col_offset] + b" "
    for node in sorted(edits, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        start, end = node.lineno - source.first_line, (node.end_lineno or 0) - source.first_line
        before, after = lines[start][: node.col_offset], lines[end][node.end_col_offset :]
        if is_split and node is innermost.iter:
            gap = first.col_offset - (node.end_col_offset or 0)
            after = after[:gap] + b"\n" + indent + after[gap:]
        # Each text ends in a bracket, within which the node's line breaks are kept.
        text = edits[node].encode()
        lines[start : end + 1] = [before + text[:-1], *[b""] * (end - start)]
        lines[end] += text[-1:] + after
    own = lines[outermost.lineno - source.first_line : (outermost.end_lineno or 0) - source.first_line + 1]
    whole = [
        f"def {source.function}({', '.join(['__loops__', *reductions, *inputs])}):",
        b"\n".join(own).decode(),
        f"{margin}return ({''.join(f'{name}, ' for name in reductions)})",
        # An assignment that is never reached makes a name local, so that reading it raises as it does in Python.
        *(f"{margin}{name} = None" for name in unset),
        "",
    ]
    moved = dataclasses.replace(source, first_line=outermost.lineno - 1 - is_split, text="\n".join(whole))
    return from_source(moved, namespace, cells)


def _as_view(target: ast.expr) -> str:
    """Adds `...` to the indices, so that an element or a record's field is a view with no axes."""
    match target:
        case ast.Attribute(base, str() as name) | ast.Subscript(base, ast.Constant(str() as name)):
            is_field = isinstance(target, ast.Subscript)
            return _as_view(base) + (f"[{name!r}]" if is_field else f".{name}")
        case ast.Subscript(base, key):
            indices = key.elts if isinstance(key, ast.Tuple) else [key]
            if not any(isinstance(index, ast.Constant) and index.value is Ellipsis for index in indices):
                target = ast.Subscript(base, ast.Tuple([*indices, ast.Constant(...)]))
    return ast.unparse(target)


def _on_elements(expression: ast.expr, source: Source) -> tuple[types.FunctionType, list[str]]:
    """An expression's operators as a function of numbers, and the text of its operands."""
    leaves: list[str] = []

    def over_parameters(node: ast.expr) -> ast.expr:
        match node:
            case ast.BinOp(left, op, right) if not isinstance(op, ast.MatMult):
                return ast.BinOp(over_parameters(left), op, over_parameters(right))
            case ast.UnaryOp(op, operand) if not isinstance(op, ast.Not):
                return ast.UnaryOp(op, over_parameters(operand))
        leaves.append(ast.unparse(node))
        return ast.Name(f"x{len(leaves)}")

    result = ast.unparse(over_parameters(expression))
    text = f"def {source.function}({', '.join(f'x{n + 1}' for n in range(len(leaves)))}): return {result}\n"
    return from_source(dataclasses.replace(source, first_line=expression.lineno, text=text), {}, {}), leaves
