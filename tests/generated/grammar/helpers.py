"""Functions that the kernel calls, which may have side effects and return any sort of value.

A helper uses the kernel's arguments and ids by their own names. They are added to its parameters when the program is
printed, in place of the mark `$name`.
"""

from typing import NamedTuple

from ..tree import STATEMENT, Node, Sort, block, fresh
from ..writer import rule
from .variables import VALUES, any_sort, observed_block

DECORATORS = ["", "", "@lp.device_func(fma=False)\n", "@lp.jit(fma=False)\n"]


class Helper(NamedTuple):
    name: str
    parameters: list
    result: Sort | None
    # What the helper assumes of the places that call it.
    context: tuple
    definition: Node


def _context(s):
    return s.is_guarded, s.is_uniform, s.only_reads, s.statement_kind, s.allows_subgroups, s.shared


def _is_private(sort):
    return sort is not None and (sort.kind == "private" or sort.space not in ("", "global", "shared"))


def _is_mutable(sort):
    if sort.kind == "pair":
        return any(map(_is_mutable, sort.dtype))
    return sort.kind == "stream" or (sort.kind == "struct" and sort.dtype[0] == "Mutable")


def _new_helper(s, result):
    w = s.writer
    known = [variable.sort for variable in s.variables if variable.sort.kind not in ("position", "uniform")]
    sorts = [w.choice(known) if known and w.chance(0.8) else any_sort(s) for _ in range(w.choice([0, 1, 1, 2, 2]))]
    sorts += [result] * (result is not None and result.kind != "number")
    returns = "group" if s.is_uniform else "anyone"
    inner = s.but(
        variables=[],
        nesting=w.randint(0, 2),
        calls=(s.calls - 1) * w.chance(0.3),
        breaks=None,
        returns=returns,
        result=result,
        counter=None,
    )
    names = [inner.declare(sort, "q") for sort in sorts]
    # A helper returns either a new private array or one that it was given. The compiler refuses one that may do both.
    given = None
    if _is_private(result) and (result.kind == "view" or w.chance(0.3)):
        given, inner.returns = Node(result, names[-1]), None
        inner.variables[-1] = inner.variables[-1]._replace(is_assignable=False)
    elif _is_private(result):
        inner.result = fresh(result.dtype, result.shape)
    w.statements_left += 1
    body = observed_block(inner, 2) if result is None or w.chance(0.6) else block()
    name = w.name("helper")
    head = f"{w.choice(DECORATORS)}def {name}({', '.join([*names, '$' + name])}):\n    {{0}}"
    parts = (body, given or inner.make(inner.result)) if result else (body,)
    definition = Node(Sort("function"), head + "\n    return {1}" * bool(result), parts)
    w.helpers.append(Helper(name, sorts, result, _context(s), definition))
    return w.helpers[-1]


def _argument(s, sort):
    """Usually a variable, so that the caller can see what the helper does to it."""
    names = [variable.name for variable in s.variables if variable.sort == sort]
    return Node(sort, s.writer.choice(names)) if names and s.writer.chance(0.7) else sort


def _call(s, result):
    if s.is_pure or s.calls == 0 or (result and result.kind == "pair" and any(map(_is_private, result.dtype))):
        return None
    if result and _is_mutable(result):
        return None
    w = s.writer
    existing = [helper for helper in w.helpers if (helper.result, helper.context) == (result, _context(s))]
    if existing and w.chance(0.6):
        helper = w.choice(existing)
    elif len(w.helpers) < 3:
        helper = _new_helper(s, result)
    else:
        return None
    arguments = [_argument(s, sort) for sort in helper.parameters]
    marks = [f"{{{at}}}" for at in range(len(arguments))]
    return f"{helper.name}({', '.join([*marks, '$' + helper.name])})", *arguments


@rule(VALUES, 4, "helpers")
def call_in_expression(s, sort):
    # An expression may be evaluated by only some work-items, even where the statement is uniform.
    return _call(s.but(is_uniform=False, allows_subgroups=False, statement_kind="statement"), sort)


@rule("statement", 18, "helpers", leaf=True)
@rule("change", 30, "helpers", leaf=True)
def call_statement(s, sort):
    if s.statement_kind == "change" or s.writer.chance(0.6):
        return _call(s, None)
    result = any_sort(s)
    if not (call := _call(s, result)):
        return None
    value = s.node(result, *call)
    return s.node(STATEMENT, s.declare(result) + " = {0}", value)
