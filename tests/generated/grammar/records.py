"""Structured arrays. A program has one record type, whose fields are two numbers and a short array named `z`."""

from ..tree import INDEX, number, read_type, record
from ..writer import NoRuleError, rule
from .memory import input_array, own_element


def _field(w, accepts):
    names = [name for name, dtype in w.fields.items() if accepts(dtype)]
    if not names:
        raise NoRuleError
    name = w.choice(names)
    return w.choice([f".{name}", f'["{name}"]']) + (f"[{w.randint(-2, 1)}]" if name == "z" else "")


@rule("record", 4, leaf=True)
def input_record(s, sort):
    return None if sort.writable else (input_array(s.writer, "record", 1) + "[{0}]", INDEX)


@rule("record", 3, leaf=True)
def own_record(s, sort):
    return own_element(s, "record")


@rule("number", 10, "records", leaf=True)
def field_value(s, sort):
    return "{0}" + _field(s.writer, lambda dtype: read_type(dtype) == sort.dtype), record(s.writer.chance(0.4))


@rule("place", 10, "records", leaf=True)
def field_place(s, sort):
    return "{0}" + _field(s.writer, lambda dtype: dtype == sort.dtype), record(True)


@rule("index", 15, "records", "gathers")
def link(s, sort):
    """An index that comes from a record. Only a program that can raise IndexError uses it as it is."""
    field = "{0}" + _field(s.writer, lambda dtype: read_type(dtype) == "int")
    return (field if s.writer.fault == "IndexError" else f"({field} % 16 - 8)"), record(False)


@rule("view", 5, "records", leaf=True)
def field_view(s, sort):
    if sort.space != "global":
        return None
    if s.writer.fields["z"] == sort.dtype:
        return "{0}.z", record(sort.writable)
    if s.writer.fields["y"] == sort.dtype and not sort.writable:
        return input_array(s.writer, "record", 1) + '["y"]'
    return None


@rule("statement", 4, "records", leaf=True, writes=True)
def whole_record(s, sort):
    target = own_element(s, "record")
    if s.writer.chance(0.6):
        return target + " = {0}", record(False)
    return target + " = ({0}, {1}, {2})", *(number(read_type(dtype)) for dtype in s.writer.fields.values())
