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
    UNIFORM,
    block,
    collective,
    number,
    read_type,
    sequence,
    view,
)
from ..writer import NoRuleError, rule
from .indices import global_id
from .memory import input_array
from .variables import any_sort, observed_block


def condition(s, is_uniform=False):
    if is_uniform:
        return s.node(BOOL._replace(kind="uniform test"), f"{{0}} % {s.writer.randint(2, 3)} == 0", UNIFORM)
    if "subgroups" in s.writer.features and s.allows_subgroups and s.writer.chance(0.2):
        return s.make(collective("bool"))
    return s.make(BOOL)


def _stays_uniform(s):
    return s.is_uniform and s.writer.chance(0.5)


@rule("statement", 6, "branches")
def branch(s, sort):
    is_uniform = _stays_uniform(s)
    lines, parts = [], []
    for keyword in ["if"] + ["elif"] * s.writer.weighted({0: 8, 1: 2, 2: 0.5}):
        lines.append(f"{keyword} {{{len(parts)}}}:\n    {{{len(parts) + 1}}}")
        parts += [condition(s, is_uniform), observed_block(s.inner(is_uniform=is_uniform), 2)]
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


def _range_head(s, inner):
    w, step = s.writer, s.writer.parameter("step", "step")
    forms = {
        ("range({0})", POSITION, COUNT): 10,
        (f"range({w.randint(0, 2)}, {{0}}, {w.randint(1, 3)})", POSITION, COUNT): 2,
        (f"range({{0}}, -1, -{w.randint(1, 2)})", POSITION, COUNT): 1,
        ("reversed(range({0}))", POSITION, COUNT): 1,
        ("range({0}, {1})", INDEX, COUNT, COUNT): 3,
        (f"range({{0}}, {{1}}, {step})", INDEX, COUNT, COUNT): 1,
        (f"range({{0}}, {{0}} + {{1}} * {step}, {step})", INT, s.leaf(INT), COUNT): 0.5,
        ("range({0}, {0} + {1})", INT, s.leaf(INT), s.pure(COUNT)): 0.5,
    }
    text, counter, *parts = w.weighted(forms)
    return f"for {inner.declare(counter, 'k', is_assignable=False)} in {text}:", *parts


def _while_head(s, inner):
    # Either counter changes first in the body, so that `continue` cannot skip the change.
    bound, extra = s.make(COUNT), [condition(s)] * s.writer.chance(0.3)
    k, test = inner.declare(INDEX, "k", is_assignable=False), " and {1}" * len(extra)
    forms = [
        f"{k} = 0\nwhile {k} < {{0}}{test}:\n    {k} += {s.writer.choice([1, 1, 2])}",
        f"{k} = {{0}}\nwhile {k} > 0{test}:\n    {k} {s.writer.choice(['-= 1', '//= 2'])}",
        f"{k} = -1\nwhile True:\n    {k} += 1\n    if not ({k} < {{0}}{test}):\n        break",
    ]
    return s.writer.choice(forms), bound, *extra


def _sequence_head(s, inner):
    if "views" not in s.writer.features:
        raise NoRuleError
    name = read_type(s.writer.choice(s.writer.dtypes))
    items, x = s.make(sequence(name)), inner.declare(number(name), "x")
    match s.writer.randrange(4):
        case 0:
            return f"for {inner.declare(POSITION, 'k', is_assignable=False)}, {x} in enumerate({{0}}):", items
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
    """An index or a view that moves on at each iteration, as the lines before the loop and the line within it."""
    w = s.writer
    # In a program that can raise IndexError, an input may be too short to lose an element at each iteration.
    if "views" in w.features and w.fault != "IndexError" and w.chance(0.6):
        dtype = w.choice(w.dtypes)
        name = inner.declare(view(dtype, "global", False), "walk", is_assignable=False)
        return f"{name} = {input_array(w, dtype, 1)}", f"{name} = {name}[{w.choice(['1:', ':-1', '::-1', ':0:-1'])}]"
    name = inner.declare(INDEX, "j", is_assignable=False)
    return f"{name} = {w.choice([0, 2, -1, w.parameter('shift', 'shift')])}", f"{name} {w.choice('+-')}= 1"


@rule("statement", 10, "loops")
def loop(s, sort):
    w, is_uniform = s.writer, _stays_uniform(s)
    inner = s.inner(is_uniform=is_uniform, breaks="group" if is_uniform else "anyone")
    # Loops within loops are slow to simulate, so they are rarer and use up more of the nesting.
    if s.breaks:
        inner.nesting -= 1
        if w.chance(0.4):
            return None
    heads = {_range_head: 6, _while_head: 2.5, _sequence_head: 2, _tuple_head: 2.5 if "tuples" in w.features else 0.3}
    head, *parts = (_uniform_head if is_uniform else w.weighted(heads))(s, inner)
    parts = [*s.node(sort, head, *parts).parts]
    before, step = _carried(s, inner) if w.chance(0.25) else (None, None)
    lines = [f"    {{{len(parts)}}}"]
    parts.append(observed_block(inner))
    if step:
        lines.insert(w.randint(0, 1), f"    {step}")
    if "jumps" in w.features and w.chance(0.2):
        lines.append(f"else:\n    {{{len(parts)}}}")
        parts.append(observed_block(s.inner(is_uniform=is_uniform), 1))
    return "\n".join([*[before] * bool(before), head, *lines]), *parts
