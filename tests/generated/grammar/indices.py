"""Integers whose range is known: positions, indices, loop bounds, and those that a whole group agrees on."""

from ..tree import COUNT, INDEX, INT, POSITION, UNIFORM
from ..writer import rule


def _query(w, name, axis, sycl, cuda):
    """Names a property of the launch along an axis, where axis 0 is the fastest."""
    source = f"item.{sycl}({w.axes - 1 - axis})" if w.is_sycl else f"lp.{cuda}({axis})"
    return w.define(f"{name}{axis}", source)


def global_id(w, axis):
    if "group ids" in w.features and w.chance(0.3):
        return w.define(f"i{axis}", f"{group_id(w, axis)} * {local_size(w, axis)} + {local_id(w, axis)}")
    return _query(w, "i", axis, "get_global_id" if w.has_groups else "get_id", "global_id")


def local_id(w, axis):
    return _query(w, "local", axis, "get_local_id", "local_id")


def local_size(w, axis):
    return _query(w, "size", axis, "get_local_range", "local_size")


def group_id(w, axis):
    return _query(w, "group", axis, "get_group().get_group_id", "group_id")


def linear_local_id(w):
    if w.is_sycl:
        return w.define("t", "item.get_local_linear_id()")
    source = local_id(w, w.axes - 1)
    for axis in reversed(range(w.axes - 1)):
        source = f"({source}) * {local_size(w, axis)} + {local_id(w, axis)}"
    return w.define("t", source)


def group_size(w):
    sizes = [local_size(w, axis) for axis in range(w.axes)]
    return w.define("size", "item.get_local_linear_range()" if w.is_sycl else " * ".join(sizes))


def short_array(w, dtype):
    return w.parameter("short", "short", dtype)


def index_array(w):
    return w.parameter("ix", "indices", w.choice(["int32", "int32", "int64", "int8"]), reuse=0.9)


@rule("position", 8, leaf=True)
def own_position(s, sort):
    return global_id(s.writer, s.writer.randrange(s.writer.axes))


@rule("position", 4, "group ids", leaf=True)
def position_in_group(s, sort):
    return s.writer.choice([local_id, group_id])(s.writer, s.writer.randrange(s.writer.axes))


@rule("position index uniform", 1, leaf=True)
def constant(s, sort):
    return str(s.writer.randint(0, 3))


@rule("position", 1.5)
def reduced(s, sort):
    return s.writer.choice(
        [
            (f"({{0}} % {s.writer.randint(2, 8)})", INT),
            ("({0} & 7)", INT),
            (f"({{0}} // {s.writer.randint(2, 4)})", POSITION),
            ("min({0}, {1})", POSITION, POSITION),
            ("min(max({0}, 0), 9)", INT),
        ]
    )


@rule("index", 12, leaf=True)
def position(s, sort):
    return "{0}", s.but(depth=s.depth + 1).make(POSITION)


@rule("index", 4, leaf=True)
def displaced(s, sort):
    w = s.writer
    return w.choice(
        [
            (f"({{0}} {w.choice('+-')} {w.randint(1, 3)})", POSITION),
            (f"({{0}} {w.choice('+-')} {w.parameter('shift', 'shift', reuse=0.9)})", POSITION),
            ("({0} - {1})", POSITION, POSITION),
            ("(-1 - {0})", POSITION),
            f"({w.randint(-3, -1)})",
            w.parameter("shift", "shift", reuse=0.9),
        ]
    )


@rule("index", 30, "loops", leaf=True)
def by_counter(s, sort):
    if not s.counter:
        return None
    if s.counter.sort != POSITION or s.writer.chance(0.65):
        return s.counter.name
    return f"({{0}} + {s.counter.name}{s.writer.choice(['', '', ' - 1', ' - 2'])})", s.but(variables=[]).make(POSITION)


@rule("index", 1)
def folded(s, sort):
    return s.writer.choice([("({0} // 2)", INDEX), ("(~{0})", INDEX), ("max({0}, {1})", INDEX, INDEX)])


@rule("index count", 5, "gathers")
def from_memory(s, sort):
    return index_array(s.writer) + "[{0}]", INDEX


@rule("count", 6, leaf=True)
@rule("uniform", 3, leaf=True)
def count_argument(s, sort):
    return s.writer.parameter("n", "count", reuse=0.85)


@rule("count", 3, leaf=True)
def constant_count(s, sort):
    return str(s.writer.weighted({0: 0.3, 1: 1, 2: 3, 3: 3, 4: 2, 5: 1, 8: 1.5, 9: 0.3}))


@rule("count", 3, leaf=True)
@rule("count", 6, "subgroups", leaf=True)
def divergent_count(s, sort):
    return f"({{0}} % {s.writer.randint(2, 5)})", s.writer.choice([INT, POSITION])


@rule("count", 1.5, leaf=True)
def length(s, sort):
    return s.writer.choice(["len({})", "{}.size", "{}.shape[0]"]).format(short_array(s.writer, s.writer.dtypes[0]))


@rule("count", 1)
def lesser_count(s, sort):
    return "min({0}, {1})", COUNT, s.writer.choice([COUNT, POSITION])


@rule("uniform", 2, leaf=True)
def uniform_argument(s, sort):
    return s.writer.choice([s.writer.parameter("shift", "shift"), s.writer.parameter("p", "number", "int")])


@rule("uniform", 2, leaf=True)
def of_group(s, sort):
    w, axis = s.writer, s.writer.randrange(s.writer.axes)
    if not w.needs_groups:
        return _query(w, "range", axis, "get_range", None) if w.is_sycl and not w.has_groups else None
    groups = _query(w, "groups", axis, "get_group().get_group_range", "num_groups")
    return w.choice([group_id(w, axis), local_size(w, axis), groups])


@rule("uniform", 3)
def uniform_arithmetic(s, sort):
    if s.writer.chance(0.3):
        return index_array(s.writer) + "[{0} % 8]", UNIFORM
    return f"({{0}} {s.writer.choice('+-*')} {{1}})", UNIFORM, UNIFORM


@rule("number", 1, leaf=True)
def uniform_number(s, sort):
    return ("{0}", UNIFORM) if sort == INT else None
