"""Branches, guards, loops and jumps.

In a program with barriers or shuffles, some control flow is *uniform*: the whole group takes the same way through it.
Only there may those operations appear, and no work-item may leave it alone.
"""

from ..tree import (
    BOOL,
    COUNT,
    ENCLOSURE,
    INDEX,
    INT,
    POSITION,
    STATEMENT,
    UNIFORM,
    Node,
    block,
    collective,
    family,
    line,
    number,
    read_type,
    record,
    sequence,
    view,
)
from ..writer import NoRuleError, rule
from .indices import global_id
from .memory import input_array, update_operator
from .variables import any_sort, observed_block


def condition(s, is_uniform=False):
    if is_uniform:
        return s.node(BOOL._replace(kind="uniform test"), f"{{0}} % {s.writer.randint(2, 3)} == 0", UNIFORM)
    if "subgroups" in s.writer.features and s.allows_subgroups and s.writer.chance(0.2):
        return s.make(collective("bool"))
    return s.make(BOOL)


def _stays_uniform(s):
    return s.is_uniform and s.writer.chance(0.5)


@rule("statement change", 6, "branches")
def branch(s, sort):
    is_uniform = _stays_uniform(s)
    lines, parts = [], []
    for keyword in ["if"] + ["elif"] * s.writer.weighted({0: 8, 1: 2, 2: 0.5}):
        lines.append(f"{keyword} {{{len(parts)}}}:\n    {{{len(parts) + 1}}}")
        # Only the work-items that failed the earlier tests reach an `elif`.
        test = condition(s.but(is_uniform=s.is_uniform and keyword == "if"), is_uniform)
        parts += [test, observed_block(s.inner(is_uniform=is_uniform), 2)]
    if s.writer.chance(0.45):
        lines.append(f"else:\n    {{{len(parts)}}}")
        parts.append(observed_block(s.inner(is_uniform=is_uniform), 2))
    return "\n".join(lines), *parts


def guard_test(w):
    """A test that the work-item has an element of its own, against arguments or against an array's shape."""
    axes = tuple(reversed(range(w.axes)))
    array = w.parameter("y", "own", w.dtypes[0], (axes, "{}"), reuse=1)
    if w.chance(0.4):
        limits = [w.parameter("limit", "limit", detail=axis, reuse=1) for axis in axes]
    elif w.axes == 1:
        limits = [w.choice([f"{array}.size", f"len({array})", f"{array}.shape[0]"])]
    else:
        limits = [f"{array}.shape[{at}]" for at in range(w.axes)]
    return " and ".join(f"{global_id(w, axis)} < {limit}" for axis, limit in zip(axes, limits, strict=True))


@rule("statement", 12, "guards")
def guard(s, sort):
    if s.is_guarded:
        return None
    body = observed_block(s.inner(is_guarded=True, is_uniform=False))
    return s.node(ENCLOSURE, f"if {guard_test(s.writer)}:\n    {{0}}", body)


@rule("statement", 9, "jumps", leaf=True)
def jump(s, sort):
    allowed = {"break": s.breaks, "continue": s.breaks, "return": s.returns}
    keyword = s.writer.weighted({"break": 5, "continue": 3, "return": 1.5} if s.breaks else {"return": 1, None: 3})
    if not allowed.get(keyword) or (allowed[keyword] == "group" and not s.is_uniform):
        return None
    is_uniform = allowed[keyword] == "group"
    test, inner = condition(s, is_uniform), s.inner(is_uniform=is_uniform)
    before = observed_block(inner, 2) if s.nesting >= 0 and s.writer.chance(0.6) else block()
    if keyword == "return" and s.result:
        return s.node(ENCLOSURE, "if {0}:\n    {1}\n    return {2}", test, before, inner.make(s.result))
    return f"if {{0}}:\n    {{1}}\n    {keyword}", test, before


def _counter(inner, sort):
    name = inner.declare(sort, "k", is_assignable=False)
    inner.counter = inner.variables[-1] if sort in (POSITION, INDEX) else None
    return name


def _range_head(s, inner):
    w, step = s.writer, s.writer.parameter("step", "step")
    start = s.but(depth=1).pure(w.choice([COUNT, POSITION]))
    forms = {
        ("range({0})", POSITION, COUNT): 10,
        (f"range({w.randint(0, 2)}, {{0}}, {w.randint(1, 3)})", POSITION, COUNT): 2,
        (f"range({{0}}, -1, -{w.randint(1, 2)})", POSITION, COUNT): 1,
        ("reversed(range({0}))", POSITION, COUNT): 1,
        ("range({0}, {1})", INDEX, COUNT, COUNT): 3,
        ("range({0}, {0} + {1})", INDEX, start, s.pure(COUNT)): 4,
        (f"range({{0}}, {{1}}, {step})", INDEX, COUNT, COUNT): 1,
        (f"range({{0}}, {{0}} + {{1}} * {step}, {step})", INT, s.but(depth=0).pure(INT), s.pure(COUNT)): 0.7,
    }
    text, counter, *parts = w.weighted(forms)
    return f"for {_counter(inner, counter)} in {text}:", *parts


def _while_head(s, inner):
    """The counter changes first in the body, so that `continue` cannot skip that. It is in scope after the loop."""
    w = s.writer
    start = s.make(INT if w.chance(0.2) else COUNT)
    k = _counter(inner, INT if start.sort == INT else INDEX)
    s.variables.append(inner.variables[-1])
    extra = [condition(inner.but(is_uniform=False))] * w.chance(0.3)
    test = " and {1}" * len(extra)
    if start.sort == INT:
        step = w.choice(["//= 1000", ">>= 9"])
        return f"{k} = {{0}}\nwhile {k} > {w.randint(0, 2)}{test}:\n    {k} {step}", start, *extra
    forms = [
        f"{k} = 0\nwhile {k} < {{0}}{test}:\n    {k} += {w.choice([1, 1, 2])}",
        f"{k} = {{0}}\nwhile {k} < {w.randint(2, 5)}{test}:\n    {k} += 1",
        f"{k} = {{0}}\nwhile {k} > 0{test}:\n    {k} {w.choice(['-= 1', '-= 1', '//= 2'])}",
    ]
    return w.choice(forms), start, *extra


def _endless_head(s, inner):
    """A loop whose only certain exit is a `break`, with statements of its own before it."""
    bound, k = s.make(COUNT), _counter(inner, INDEX)
    extra = [condition(inner)] * s.writer.chance(0.4)
    last = observed_block(inner.inner(breaks=None), 2) if s.writer.chance(0.75) else block()
    test = f"{k} >= {{0}}" + " or {2}" * len(extra)
    head = f"{k} = -1\nwhile True:\n    {k} += 1\n    if {test}:\n        {{1}}\n        break"
    return head, bound, last, *extra


def _sequence_head(s, inner):
    name = read_type(s.writer.choice(s.writer.dtypes))
    items, x = s.make(sequence(name)), inner.declare(number(name), "x")
    match s.writer.randrange(4):
        case 0:
            return f"for {_counter(inner, POSITION)}, {x} in enumerate({{0}}):", items
        case 1:
            return f"for {x}, {inner.declare(number(name), 'x')} in zip({{0}}, {{1}}):", items, sequence(name)
    return f"for {x} in {s.writer.choice(['{0}', '{0}', 'reversed({0})', '{0}.flat'])}:", items


def _tuple_head(s, inner):
    sort = any_sort(s)
    return f"for {inner.declare(sort, 'x')} in ({{0}}, {{1}}):", sort, sort


def _uniform_head(s, inner):
    k = inner.declare(UNIFORM, "k", is_assignable=False)
    forms = [f"for {k} in range({{0}} % 4):", f"{k} = 0\nwhile {k} < {{0}} % 4:\n    {k} += 1"]
    return s.writer.choice(forms), UNIFORM


def _carried(s, inner):
    """An index or a view that moves on at each iteration, as the line before the loop and the line within it."""
    w = s.writer
    # In a program that can raise IndexError, an input may be too short to lose an element at each iteration.
    if "views" in w.features and w.fault != "IndexError" and w.chance(0.6):
        dtype = w.choice(w.dtypes)
        name = inner.declare(view(dtype, "global", False), "walk", is_assignable=False)
        start, step = input_array(w, dtype, 1), f"= {name}[{w.choice(['1:', ':-1', '::-1', ':0:-1'])}]"
    else:
        name = inner.declare(INDEX, "j", is_assignable=False)
        start, step = w.choice([0, 2, -1, w.parameter("shift", "shift")]), f"{w.choice('+-')}= 1"
    s.variables.append(inner.variables[-1])
    return f"{name} = {start}", f"{name} {step}"


def _loop(s, body_of, only_reads=False):
    w, is_uniform = s.writer, _stays_uniform(s)
    inner = s.inner(is_uniform=is_uniform, breaks="group" if is_uniform else "anyone")
    inner.only_reads |= only_reads
    # Loops within loops are slow to simulate, so they are rarer and use up more of the nesting.
    if s.breaks:
        inner.nesting -= 1
        if w.chance(0.5):
            raise NoRuleError
    heads = {
        _range_head: 9 if only_reads else 5,
        _while_head: 2.5,
        _endless_head: 3 if "jumps" in w.features else 0.2,
        _sequence_head: 2 if "views" in w.features else 0.2,
        _tuple_head: 2.5 if "tuples" in w.features else 0.3,
    }
    head = s.node(STATEMENT, *(_uniform_head if is_uniform else w.weighted(heads))(s, inner))
    lines, parts = [head.template, f"    {{{len(head.parts)}}}"], list(head.parts)
    if w.chance(0.2):
        start, step = _carried(s, inner)
        lines.insert(w.randint(1, 2), f"    {step}")
        lines.insert(0, start)
    parts.append(body_of(inner))
    if "jumps" in w.features and w.chance(0.2):
        lines.append(f"else:\n    {{{len(parts)}}}")
        parts.append(observed_block(s.inner(is_uniform=is_uniform), 1))
    return Node(STATEMENT, "\n".join(lines), tuple(parts))


@rule("statement", 16, "loops")
def loop(s, sort):
    # What a loop carries matters most when two statements update it, so there is always room for two.
    if not s.breaks:
        s.writer.statements_left = max(s.writer.statements_left, 2)
    return _loop(s, observed_block)


@rule("statement", 40, "loops", "reductions")
def reduction(s, sort):
    """A loop that only reads, and adds terms to a total. It may follow a chain of rows or records."""
    w, dtype = s.writer, s.writer.choice(s.writer.dtypes)
    kind = number(read_type(dtype))
    links = [line(dtype)] * ("lines" in w.features) + [record(False)] * ("records" in w.features)
    carried = [kind, *w.sample(links, bool(links) and w.chance(0.5))]
    starts = [s.leaf(each) for each in carried]
    total, *cursors = names = [s.declare(each, "total" if each == kind else "cursor") for each in carried]

    def body_of(inner):
        terms = inner.but(variables=[each for each in inner.variables if each.name != total], depth=w.randint(0, 1))
        is_collective = "subgroups" in w.features and s.allows_subgroups and family(dtype) != "complex"
        if is_collective or kind == BOOL or w.chance(0.5):
            term = terms.make(collective(kind.dtype) if is_collective else kind)
        else:
            term = terms.node(kind, "{0} * {1}", kind, kind)
        statements = [Node(STATEMENT, f"{total} {update_operator(w, kind.dtype)}= {{0}}", (term,))]
        for cursor in cursors:
            array = input_array(w, dtype, 2) if carried[1].kind == "line" else input_array(w, "record", 1)
            statements.append(terms.but(depth=1).node(STATEMENT, f"{cursor} = {array}[{{0}}]", INDEX))
        others = inner.statements(2).parts if w.chance(0.4) else ()
        return block(*w.choice([(*statements, *others), (*others, *statements)]))

    declarations = [Node(STATEMENT, name + " = {0}", (start,)) for name, start in zip(names, starts, strict=True)]
    return block(*declarations, _loop(s, body_of, only_reads=True))
