"""Private arrays and array expressions, which have one of two constant shapes in each program.

The exception is an expression over whole views, whose shape is known only at run time. The compiler may refuse to give
that a name, so its variables have a prefix by which such a program is recognised.
"""

from ..tree import (
    BOOL,
    COUNT,
    INDEX,
    INT,
    STATEMENT,
    Sort,
    family,
    number,
    operand,
    private,
    read_type,
    spelled,
    stored_type,
    view,
)
from ..writer import rule
from .memory import any_view, input_array, own_array, storable, update_operator
from .numbers import COMPARISONS, partner

RUN_TIME_PREFIX = "lazy"


def any_shape(w):
    return (2, w.width) if w.chance(0.25) else (w.width,)


def any_private(s):
    w, dtype = s.writer, s.writer.choice(s.writer.dtypes)
    named = [variable.sort for variable in s.variables if variable.sort.kind == "private"]
    if named and w.chance(0.5):
        return w.choice(named)
    is_computed = "array expressions" in w.features and w.chance(0.8)
    return private(stored_type(read_type(dtype)) if is_computed else dtype, any_shape(w))


def _named(s, accepts=lambda sort: True):
    return s.variable(lambda variable: variable.sort.kind == "private" and accepts(variable.sort))


def _element(s, array):
    """An element of a private array, by a constant index or by one that is known only at run time."""
    *rows, width = array.sort.shape
    row = f"{s.writer.randint(-2, 1)}, " if rows else ""
    if s.writer.chance(0.5):
        return f"{array.name}[{row}{s.writer.randrange(-width, width)}]"
    return f"{array.name}[{row}{{0}} % {width}]", INDEX


def _constant_slice(w, length):
    start = w.randint(0, 4 - length)
    return w.choice([f":{length}", f":{length}", f"{start}:{start + length}", f"{length - 1}::-1", f"-{length}:"])


@rule("private fresh", 14, "private", leaf=True)
@rule("private fresh", 0.3, leaf=True)
def constructed(s, sort):
    w, dtype, shape = s.writer, spelled(sort.dtype), sort.shape
    value, rows = number(read_type(sort.dtype)), ", ".join(f"{{{at}}}" for at in range(shape[-1]))
    nested = f"({rows})" if len(shape) == 1 else f"(({rows}), ({rows})[::-1])"
    return w.choice(
        [
            f"np.{w.choice(['zeros', 'ones'])}({shape}, {dtype})",
            f"lp.PrivateArray({shape}, {dtype}, fill_zeros=True)",
            (f"np.full({shape}, {{0}}, {dtype})", value),
            (f"np.array({nested}, {dtype})", *(s.leaf(value) for _ in range(shape[-1]))),
        ]
    )


@rule("private fresh", 3, leaf=True)
def copied(s, sort):
    found = _named(s, lambda each: each.shape == sort.shape and read_type(each.dtype) == read_type(sort.dtype))
    if found.sort.dtype != sort.dtype:
        return f"{found.name}.astype({spelled(sort.dtype)})"
    filled = f"np.full_like({found.name}, {{0}})", number(read_type(sort.dtype))
    return s.writer.choice(
        [f"{found.name}.copy()", f"{found.name}[::-1].copy()", f"np.zeros_like({found.name})", filled]
    )


def _elementwise(s, name, shape):
    w, whole = s.writer, operand(name, shape)
    if name == "bool":
        compared = operand(w.choice([each for each in w.types if family(each) != "complex"]), shape)
        return f"({{0}} {w.choice(COMPARISONS)} {{1}})", compared, w.choice([compared, number(compared.dtype)])
    other = w.choice([whole, operand(name, shape[-1:]), number(name), partner(w, name)])
    forms = {
        (f"({{0}} {w.choice('+-*')} {{1}})", whole, other): 8,
        (f"({{1}} {w.choice('+-*')} {{0}})", whole, other): 2,
        ("(-{0})", whole): 1,
    }
    if family(name) != "complex":
        forms[f"np.{w.choice(['minimum', 'maximum'])}({{0}}, {{1}})", whole, other] = 1
        forms[w.choice(["np.abs({0})", "np.clip({0}, 1, 5)"]), whole] = 1
        forms["np.where({0} > 1, {1}, {2})", whole, whole, other] = 1
    if (
        name in ("float32", "float64")
        and (pairs := {"float32": "complex64", "float64": "complex128"}[name]) in w.dtypes
    ):
        forms[w.choice(["({0} * {1}).real", "({0} - {1}).imag"]), operand(pairs, shape), operand(pairs, shape)] = 6
    if "division" in w.features and family(name) in ("int", "float"):
        forms["({0} / {1})" if family(name) == "float" else "({0} // ({1} | 1))", whole, other] = 2
    if len(shape) == 1 and name in ("int", "float32", "float64"):
        forms[f"{{0}}.{w.choice(['sum', 'max'])}(axis=0)", operand(name, (2, *shape))] = 0.7
    return w.weighted(forms)


@rule("private fresh", 12, "array expressions", leaf=True)
@rule("private fresh", 2, "private", leaf=True)
def computed(s, sort):
    name = read_type(sort.dtype)
    return _elementwise(s, name, sort.shape) if stored_type(name) == sort.dtype else None


@rule("operand", 4)
def nested_expression(s, sort):
    return "{0}", s.but(depth=s.depth + 1).make(private(stored_type(sort.dtype), sort.shape))


@rule("operand", 25, leaf=True)
def named_operand(s, sort):
    found = _named(s, lambda each: read_type(each.dtype) == sort.dtype and len(each.shape) >= len(sort.shape))
    row = f"[{s.writer.randrange(2)}]" * (found.sort.shape != sort.shape)
    return found.name + row + s.writer.choice(["", "", "", "[::-1]", "[:]"])


@rule("operand", 5, leaf=True)
def input_operand(s, sort):
    w, dtype = s.writer, s.writer.dtype_read_as(sort.dtype)
    slices = ", ".join(_constant_slice(w, length) for length in sort.shape)
    if len(sort.shape) == 2 or w.chance(0.2):
        return f"{input_array(w, dtype, len(sort.shape))}[{slices}]"
    return input_array(w, dtype, 2) + w.choice([f"[{{0}}, {slices}]", f"[{slices}, {{0}}]"]), INDEX


def _own_slice(s, dtype):
    name, index = own_array(s, "rows", dtype)
    return f"{name}[{index}, {_constant_slice(s.writer, s.writer.width)}]"


@rule("operand", 3, leaf=True)
def own_operand(s, sort):
    return _own_slice(s, s.writer.dtype_read_as(sort.dtype)) if len(sort.shape) == 1 else None


@rule("view", 10, leaf=True)
def private_view(s, sort):
    if sort.space != "private":
        return None
    found = _named(s, lambda each: each.dtype == sort.dtype)
    if len(found.sort.shape) == 1:
        return found.name + s.writer.choice(["[:]", "[1:]", "[:-1]", "[::-1]"])
    return found.name + s.writer.choice(["[{0} % 2]", "[:, {0} % 2]", ".T[{0} % 2]"]), INDEX


@rule("number", 10, leaf=True)
def private_element(s, sort):
    return _element(s, _named(s, lambda each: read_type(each.dtype) == sort.dtype))


@rule("place", 12, leaf=True)
def private_place(s, sort):
    return _element(s, _named(s, lambda each: each.dtype == sort.dtype))


@rule("number", 4, "array expressions")
def reduction(s, sort):
    w, name = s.writer, sort.dtype
    whole, vector = operand(name, any_shape(w)), operand(name, (w.width,))
    if sort == BOOL:
        return w.choice(["{0}.any()", "{0}.all()"]), private("bool", whole.shape)
    if sort == INT and w.chance(0.2):
        return w.choice(["{0}.argmin()", "np.argmax({0})"]), whole
    forms = [("np.dot({0}, {1})", vector, vector), ("({0} @ {1})", vector, vector), ("{0}.dot({1})", vector, vector)]
    if name != "uint32":
        forms += [("{0}.sum()", whole), ("{0}.prod()", whole)]
    if family(name) != "complex":
        forms += [("{0}.min()", whole), ("np.max({0})", whole)]
    return w.choice(forms + [("{0}.mean()", whole)] * (family(name) == "float"))


@rule("statement change", 16, leaf=True)
def whole_update(s, sort):
    w, target = s.writer, _named(s)
    name, shape = read_type(target.sort.dtype), target.sort.shape
    value = w.choice([operand(name, shape), number(name)])
    # An update in place keeps the array's dtype, even if the other operand is wider.
    if name == "float32" and w.chance(0.3):
        value = number("float64")
    operator = update_operator(w, name)
    forms = [
        *[(f"{target.name} {operator}= {{0}}", value)] * 4,
        (f"{target.name}[{w.choice([':', '...', '::-1'])}] {w.choice([operator, ''])}= {{0}}", value),
        (f"{target.name}[{w.choice(['1:', ':1', '::2'])}] {w.choice([operator, ''])}= {{0}}", number(name)),
    ]
    if len(shape) == 1:
        parts = w.sample(["[1:]", "[:-1]"], 2)
        forms.append((f"{target.name}{parts[0]} {w.choice([operator, ''])}= {{0}}{parts[1]}", operand(name, shape)))
    if name != "bool" and stored_type(name) == target.sort.dtype and w.chance(0.3):
        forms.append((f"np.add({{0}}, {{1}}, out={target.name})", operand(name, shape), number(name)))
    return w.choice(forms)


@rule("statement change", 12, leaf=True)
def rebinding(s, sort):
    target = s.variable(lambda variable: variable.sort.kind == "private" and variable.is_assignable)
    name = read_type(target.sort.dtype)
    if name == "bool" or stored_type(name) != target.sort.dtype:
        return None
    other = s.writer.choice([number(name), operand(name, target.sort.shape)])
    return f"{target.name} = {target.name}{s.writer.choice(['', '', '[::-1]'])} {s.writer.choice('+-*')} {{0}}", other


@rule("statement", 4, "array expressions", leaf=True, writes=True)
def slice_assignment(s, sort):
    dtype = s.writer.choice(s.writer.dtypes)
    operator = s.writer.choice(["", update_operator(s.writer, read_type(dtype))])
    return f"{_own_slice(s, dtype)} {operator}= {{0}}", operand(read_type(dtype), (s.writer.width,))


@rule("statement change", 25)
def loop_over_rows(s, sort):
    array, inner = _named(s, lambda each: len(each.shape) == 2), s.inner(is_uniform=False, breaks="anyone")
    row = inner.declare(array.sort._replace(shape=array.sort.shape[1:]), "row", is_assignable=False)
    if s.statement_kind == "change":
        inner.variables, inner.nesting = inner.variables[-1:], 0
    return f"for {row} in {array.name}:\n    {{0}}", inner.statements(2)


@rule("change", 35, "loops")
def repeated_changes(s, sort):
    bound = s.writer.choice([s.writer.parameter("n", "count"), "3", "{1}"])
    body = s.inner(nesting=0, is_uniform=False).statements(3, least=2)
    return f"for {s.writer.name('k')} in range({bound}):\n    {{0}}", body, *[COUNT] * (bound == "{1}")


@rule("change", 5, leaf=True)
def through_slice(s, sort):
    base = s.variable(lambda each: each.sort.kind == "private" or (each.sort.kind == "view" and each.sort.writable))
    name, part = read_type(base.sort.dtype), s.writer.name("part")
    cut = s.writer.choice(["[1:]", "[:1]", "[::-1]", "[:]", ""])
    return f"{part} = {base.name}{cut}\n{part} {update_operator(s.writer, name)}= {{0}}", number(name)


@rule("statement", 70)
def changes(s, sort):
    """Several changes to the same one or two arrays, by every route, and with nothing else between them."""
    first = s.variable(
        lambda each: each.sort.kind == "private" or (each.sort.space == RUN_TIME_PREFIX and each.sort.writable)
    )
    second = s.variable(lambda each: each.sort == first.sort)
    return s.but(variables=[first, second], statement_kind="change", counter=None).statements(2)


@rule("statement", 2, "private", leaf=True)
def uninitialised(s, sort):
    dtype, width = s.writer.choice(s.writer.dtypes), s.writer.width
    value, make = s.make(storable(s.writer, dtype)), s.writer.choice(["np.empty", "lp.local.array", "lp.PrivateArray"])
    name, k = s.declare(private(dtype, (width,))), s.writer.name("k")
    return f"{name} = {make}({width}, {spelled(dtype)})\nfor {k} in range({width}):\n    {name}[{k}] = {{0}}", value


@rule("statement", 25, "run-time shapes", leaf=True)
def run_time_expression(s, sort):
    w, dtype = s.writer, s.writer.choice(s.writer.dtypes)
    name = read_type(dtype)
    if name == "bool":
        return None
    base = s.node(Sort("short view"), "{0}[: 1 + {1} % 4]", s.pure(any_view(s, dtype)), s.pure(INT))
    form = w.choice(["{0} + {1}", "{0} * {1}", "{0} - {0}[::-1] * {1}", "{0}.copy()"])
    value, dtype = s.pure(number(name)), dtype if "copy" in form else stored_type(name)
    variable = s.declare(view(dtype, RUN_TIME_PREFIX, w.chance(0.7)), RUN_TIME_PREFIX, is_assignable=False)
    return s.node(STATEMENT, f"{variable} = {form}", base, value)
