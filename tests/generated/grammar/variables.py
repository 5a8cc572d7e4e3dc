"""Variables of every sort: declaring, assigning and reading them, and the tuples that group them."""

from ..tree import BOOL, INDEX, INT, MIXED, STATEMENT, STREAM, block, line, pair, record
from ..writer import rule
from .arrays import any_private
from .memory import any_view, observation, update_operator
from .numbers import float_number, partner
from .structs import any_struct

VALUES = "number mixed index line view private record pair struct stream"


def any_sort(s, with_pairs=True):
    """The sort of a new variable, a parameter or a result."""
    w = s.writer
    options = [(w.any_number(), 5), (INDEX, 1), (BOOL, 0.3)]
    if "views" in w.features:
        named = [each.sort.dtype for each in s.variables if each.sort.kind in ("view", "private")]
        options.append((any_view(s, w.choice(w.dtypes + named)), 5))
    if "lines" in w.features:
        options.append((line(w.choice(w.dtypes)), 8))
    if "promotion" in w.features:
        options.append((MIXED, 6))
    if w.features & {"private", "array expressions"}:
        options.append((any_private(s), 14))
    if "records" in w.features:
        options.append((record(w.chance(0.3)), 5))
    if "structs" in w.features:
        options.append((any_struct(w), 12))
    if "random" in w.features:
        options.append((STREAM, 6))
    if "tuples" in w.features and with_pairs:
        options.append((pair(any_sort(s, False), any_sort(s, False)), 2))
    return w.weighted(dict(options))


def observed_block(s, most=3):
    """A block that ends by storing most of the variables that it declared."""
    first = len(s.variables)
    body = s.statements(most)
    can_store = s.is_guarded and not s.only_reads and s.statement_kind != "change"
    shown = [variable for variable in s.variables[first:] if can_store and s.writer.chance(0.85)]
    return block(*body.parts, *(observation(s, variable) for variable in shown))


def _assignable(s, accepts=lambda sort: True):
    return s.variable(lambda variable: variable.is_assignable and accepts(variable.sort))


@rule(VALUES + " position uniform", 14, leaf=True)
def variable(s, sort):
    """A writable view or record also serves where one is only read."""
    return s.variable(lambda each: each.sort in (sort, sort._replace(writable=True))).name


@rule("line", 4, "branches")
@rule(VALUES, 1.5, "branches")
def conditional(s, sort):
    return "({0} if {1} else {2})", sort, BOOL, sort


@rule("mixed", 14, leaf=True)
def any_real(s, sort):
    return s.writer.choice(["0", ("{0}", INT), ("{0}", INT), "0.5", ("{0}", float_number(s.writer))])


@rule("statement", 14, "promotion", leaf=True)
def mixed_accumulation(s, sort):
    return f"{_assignable(s, lambda sort: sort == MIXED).name} {s.writer.choice('++-*')}= {{0}}", MIXED


@rule("pair", 5, leaf=True)
def tuple_display(s, sort):
    return "({0}, {1})", *sort.dtype


@rule(VALUES, 6, "tuples", leaf=True)
def tuple_item(s, sort):
    found = s.variable(lambda each: each.sort.kind == "pair" and sort in each.sort.dtype)
    return f"{found.name}[{found.sort.dtype.index(sort)}]"


@rule("number", 1, "tuples")
def chosen_item(s, sort):
    return "({0}, {1}, {2})[{3} % 3]", sort, sort, sort, INT


@rule("statement", 3, leaf=True)
def declaration(s, sort):
    value = s.make(any_sort(s))
    return s.node(STATEMENT, s.declare(value.sort) + " = {0}", value)


@rule("statement change", 8, leaf=True)
def assignment(s, sort):
    target = _assignable(s)
    value = s.but(depth=max(s.depth, 1)).make(target.sort)
    if value.text() == target.name:
        return None
    if target.sort.kind == "number" and s.writer.chance(0.1):
        return f"if ({target.name} := {{0}}):\n    pass", value
    return target.name + " = {0}", value


@rule("statement", 8, leaf=True)
def accumulation(s, sort):
    target = _assignable(s, lambda sort: sort.kind == "number")
    name = target.sort.dtype
    return f"{target.name} {update_operator(s.writer, name)}= {{0}}", partner(s.writer, name)


@rule("statement change", 5, leaf=True)
def rotation(s, sort):
    """One variable takes the old value of another, so that in a loop it lags an iteration behind."""
    first = _assignable(s)
    second = s.variable(lambda each: each.is_assignable and each.sort == first.sort and each != first)
    a, b = first.name, second.name
    forms = [f"{a}, {b} = {b}, {a}", (f"{a}, {b} = {b}, {{0}}", first.sort), (f"{a} = {b}\n{b} = {{0}}", first.sort)]
    return s.writer.choice(
        [*forms, (f"{a} = {b} = {{0}}", first.sort), (f"{a}, {b} = {{0}}, {{1}}", first.sort, first.sort)]
    )


@rule("statement", 2, "tuples", leaf=True)
def unpacking(s, sort):
    value = s.make(pair(any_sort(s, False), any_sort(s, False)))
    return s.node(STATEMENT, ", ".join(map(s.declare, value.sort.dtype)) + " = {0}", value)


@rule("statement", 6, "prints", leaf=True, writes=True)
def printing(s, sort):
    return "print({0}, {1})", INDEX, INT
