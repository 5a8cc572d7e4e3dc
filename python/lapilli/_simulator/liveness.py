"""Finds the variables that may still be read where paths join. Only those take a common type."""

import ast
from typing import NamedTuple

Names = frozenset[str]


class _Exits(NamedTuple):
    """The variables that are live where `break` and `continue` lead."""

    on_break: Names = frozenset()
    on_continue: Names = frozenset()


def names_in(node: ast.AST, context: type[ast.expr_context]) -> Names:
    return frozenset(part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, context))


def _before_assignment(target: ast.expr, live: Names) -> Names:
    match target:
        case ast.Name(name):
            return live - {name}
        case ast.Starred(inner):
            return _before_assignment(inner, live)
        case ast.Tuple(parts) | ast.List(parts):
            for part in reversed(parts):
                live = _before_assignment(part, live)
            return live
    return live | names_in(target, ast.Load)


class Liveness:
    def __init__(self, definition: ast.FunctionDef) -> None:
        self.after: dict[ast.stmt, Names] = {}
        """The live variables after each statement."""
        self.at_head: dict[ast.stmt, Names] = {}
        """The live variables at the start of each iteration of a loop."""
        self._before_block(definition.body, frozenset(), _Exits())

    def _before_block(self, block: list[ast.stmt], live: Names, exits: _Exits) -> Names:
        for statement in reversed(block):
            self.after[statement] = live
            live = self._before(statement, live, exits)
        return live

    def _before(self, statement: ast.stmt, live: Names, exits: _Exits) -> Names:
        match statement:
            case ast.If(test, body, orelse):
                live = self._before_block(body, live, exits) | self._before_block(orelse, live, exits)
                return live | names_in(test, ast.Load)
            case ast.For() | ast.While():
                return self._before_loop(statement, live, exits)
            case ast.Break():
                return exits.on_break
            case ast.Continue():
                return exits.on_continue
            case ast.Return() | ast.Raise():
                live = frozenset()
            case ast.Assign(targets, value):
                for target in reversed(targets):
                    live = _before_assignment(target, live)
                return live | names_in(value, ast.Load)
            case ast.AnnAssign(target, _, ast.expr() as value):
                return _before_assignment(target, live) | names_in(value, ast.Load)
            case ast.AugAssign(ast.Name(name)):
                live |= {name}
        return live | names_in(statement, ast.Load)

    def _before_loop(self, loop: ast.For | ast.While, after: Names, exits: _Exits) -> Names:
        # What an earlier visit found is still live. Starting from it keeps nested loops from taking exponential time.
        head = self._before_block(loop.orelse, after, exits) | self.at_head.get(loop, frozenset())
        while True:
            live = self._before_block(loop.body, head, _Exits(after, head))
            live = (
                _before_assignment(loop.target, live)
                if isinstance(loop, ast.For)
                else live | names_in(loop.test, ast.Load)
            )
            if live <= head:
                break
            head |= live
        self.at_head[loop] = head
        return head | names_in(loop.iter, ast.Load) if isinstance(loop, ast.For) else head
