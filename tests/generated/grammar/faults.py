"""Operations that may raise. Each is written only in a program that was chosen to be able to raise its class."""

from ..tree import BOOL, COUNT, INDEX, INT, POSITION, family
from ..writer import rule
from .indices import short_array
from .memory import any_view, input_array
from .numbers import float_number


@rule("number", 4, "IndexError", leaf=True)
def unguarded_element(s, sort):
    w, dtype = s.writer, s.writer.dtype_read_as(sort.dtype)
    if w.chance(0.3):
        return short_array(w, dtype) + "[{0}]", w.choice([INDEX, COUNT])
    return "{0}[{1}]", any_view(s, dtype), w.choice([INDEX, INDEX, INT])


@rule("place", 2, "IndexError", leaf=True)
def unguarded_place(s, sort):
    return "{0}[{1}]", any_view(s, sort.dtype, writable=True), s.writer.choice([INDEX, COUNT])


@rule("index", 3, "IndexError")
def unbounded_index(s, sort):
    return s.writer.choice([("{0}", INT), ("({0} * {1} + {2})", POSITION, INT, INDEX)])


@rule("index", 12, "IndexError", "gathers")
def wild_index(s, sort):
    return input_array(s.writer, "int64", 1) + "[{0}]", INDEX


@rule("number", 10, "ZeroDivisionError")
def unguarded_division(s, sort):
    return (f"({{0}} {s.writer.choice(['//', '%'])} {{1}})", sort, sort) if family(sort.dtype) == "int" else None


@rule("statement", 6, "AssertionError", leaf=True)
def assertion(s, sort):
    return s.writer.choice(["assert {0} or {1}", "if {0} and {1}:\n    raise AssertionError"]), BOOL, BOOL


@rule("number", 6, "ValueError")
def bad_value(s, sort):
    if sort != INT:
        return None
    step = s.writer.parameter("shift", "shift")
    forms = [("int(np.clip({0}, -9.0, 9.0))", float_number(s.writer)), (f"len(range(0, {{0}}, {step}))", COUNT)]
    return s.writer.choice([*forms, ("(np.int64({0}) ** np.int64({1}))", INT, COUNT)])


@rule("statement", 8, "UnboundLocalError", leaf=True)
def conditional_declaration(s, sort):
    test, value = s.make(BOOL), s.make(s.writer.any_number())
    return f"if {{0}}:\n    {s.declare(value.sort)} = {{1}}", test, value
