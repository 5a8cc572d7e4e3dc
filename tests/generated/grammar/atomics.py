"""Atomics whose outcome does not depend on the order of the work-items."""

from ..tree import INDEX, INT, STATEMENT, family, number, read_type
from ..writer import rule
from .memory import own_array

DTYPES = {"int32": 5, "int64": 2, "uint32": 1, "uint64": 1, "float32": 2, "float64": 1}


def any_operation(w):
    """A dtype, and one operation that commutes on it."""
    dtype = w.weighted(DTYPES)
    return dtype, w.choice(["add", "add", "add", "min", "max"] + ["and_", "or_", "xor"] * (family(dtype) == "int"))


def atomic_call(s, array, index, dtype, operation):
    """The template of a call, and its value as part 0. Floats are small whole numbers, so that sums are exact."""
    operation = s.writer.choice(["add", "add", "sub"]) if operation == "add" else operation
    is_float = family(dtype) == "float"
    value, sort = (f"np.{dtype}({{0}} % 8)", INT) if is_float else ("{0}", number(read_type(dtype)))
    if s.writer.chance(0.3):
        return f"lp.AtomicRef({array}, {index}).fetch_{operation.rstrip('_')}({value})", sort
    return f"lp.atomic.{operation}({array}, {index}, {value})", sort


@rule("statement", 14, "atomics", leaf=True, writes=True)
def accumulate(s, sort):
    w = s.writer
    existing = [(each.dtype, each.detail) for each in w.parameters.values() if each.role == "totals"]
    dtype, operation = w.choice(existing) if existing and w.chance(0.6) else any_operation(w)
    return *atomic_call(s, w.parameter("totals", "totals", dtype, operation), "{1}", dtype, operation), INDEX


@rule("statement", 2, "atomics", leaf=True, writes=True)
def tickets(s, sort):
    """Which work-item draws which ticket is open, but the sum of the tickets is not."""
    counters = s.writer.parameter("counters", "counters", "int32")
    total = s.writer.parameter("totals", "totals", "int64", "add")
    # All the tickets of one array go to one sum, since how they split between two would be open.
    total = s.writer.ticket_sums.setdefault(counters, total)
    return f"lp.atomic.add({total}, 0, lp.atomic.add({counters}, {{0}}, 1))", INDEX


@rule("statement", 3, "atomics", leaf=True, writes=True)
def on_own_element(s, sort):
    """No other work-item uses the element, so any operation may be used, and so may the old value."""
    w = s.writer
    dtype = w.choice([dtype for dtype in w.dtypes if dtype in DTYPES and family(dtype) == "int"] or ["int32"])
    array, index = own_array(s, "own", dtype)
    value, target = number(read_type(dtype)), f"{array}, ({index},)"
    call = w.choice(
        [
            (f"lp.atomic.{w.choice(['add', 'exch', 'min', 'xor'])}({target}, {{0}})", value),
            (f"lp.atomic.cas({target}, {{0}}, {{1}})", value, value),
            (f"lp.AtomicRef({target}).load()",),
        ]
    )
    old = s.node(value, *call)
    return s.node(STATEMENT, s.declare(value) + " = {0}", old)
