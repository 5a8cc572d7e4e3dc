"""Elements and views of arrays, and stores to them."""

from ..tree import (
    BOOL,
    INDEX,
    INT,
    POSITION,
    STATEMENT,
    Node,
    block,
    family,
    line,
    number,
    place,
    read_type,
    sequence,
    stored_type,
    view,
)
from ..writer import NoRuleError, rule
from .indices import global_id, short_array
from .numbers import partner

# How a work-item finds its own element along the fastest axis. No two work-items get the same one.
MAPPINGS = {"{}": 12, "-1 - {}": 1, "{} + 1": 1, "2 * {}": 0.7}


def input_array(w, dtype, ndim):
    return w.parameter("a", "input", dtype, ndim)


def own_array(s, role, dtype, reuse=0.8):
    """An array with an element or a row for each work-item, and the index of this work-item's."""
    w = s.writer
    if not s.is_guarded:
        raise NoRuleError
    existing = [name for name, each in w.parameters.items() if (each.role, each.dtype) == (role, dtype)]
    if existing and w.chance(reuse):
        name = w.choice(existing)
    else:
        axes = tuple(w.sample(range(w.axes), w.axes) if w.chance(0.2) else reversed(range(w.axes)))
        name = w.parameter("y" if role == "own" else "rows", role, dtype, (axes, w.weighted(MAPPINGS)), reuse=0)
    axes, mapping = w.parameters[name].detail
    return name, ", ".join((mapping if axis == 0 else "{}").format(global_id(w, axis)) for axis in axes)


def own_element(s, dtype, reuse=0.8):
    return "{}[{}]".format(*own_array(s, "own", dtype, reuse))


def any_view(s, dtype, writable=False):
    """The sort of a view, in a kind of memory that this scope has."""
    spaces = {"global"} | {
        variable.sort.space or "private"
        for variable in s.variables
        if variable.sort.kind in ("view", "private") and variable.sort.dtype == dtype
    }
    return view(dtype, s.writer.choice(sorted(spaces)), writable or s.writer.chance(0.3))


def element_of(s, sort):
    """An element of a view, by an index that is in bounds whatever its length."""
    if s.writer.chance(0.45):
        return f"{{0}}[{s.writer.choice([0, -1])}]", sort
    form = s.writer.choice(["{0}[{1} % len({0})]", "{0}[-1 - {1} % {0}.size]", "{0}[min({1} & 7, {0}.shape[0] - 1)]"])
    return form, s.leaf(sort), s.pure(s.writer.choice([INT, INDEX]))


def storable(w, dtype):
    """The sort of a number that can be stored in this dtype with no fault."""
    own, other = number(read_type(dtype)), w.any_number()
    order = ["bool", "int", "float", "complex"]
    return other if w.chance(0.25) and order.index(family(other.dtype)) <= order.index(family(dtype)) else own


def update_operator(w, name):
    if name == "bool":
        return w.choice("&|^")
    return w.choice("+++-*" + "&|^" * (family(name) == "int" and "bits" in w.features))


@rule("number", 8, leaf=True)
def input_element(s, sort):
    w, dtype = s.writer, s.writer.dtype_read_as(sort.dtype)
    if w.chance(0.65 if w.axes == 1 else 0.3):
        return input_array(w, dtype, 1) + "[{0}]", INDEX
    return input_array(w, dtype, 2) + w.weighted({"[{0}, {1}]": 8, "[{0}][{1}]": 1, ".T[{0}, {1}]": 1}), INDEX, INDEX


@rule("number", 3, leaf=True)
def own_value(s, sort):
    return own_element(s, s.writer.dtype_read_as(sort.dtype), reuse=0.6)


@rule("number", 8, leaf=True)
def named_view_element(s, sort):
    found = s.variable(lambda variable: variable.sort.kind == "view" and read_type(variable.sort.dtype) == sort.dtype)
    return element_of(s, found.sort)


@rule("number", 3, "views")
def view_element(s, sort):
    return element_of(s, any_view(s, s.writer.dtype_read_as(sort.dtype)))


@rule("number", 2, "branches")
@rule("number", 2, "guards")
def guarded_element(s, sort):
    """The index may be anything, and the array may be empty, so the load must wait for its test."""
    w, dtype = s.writer, s.writer.dtype_read_as(sort.dtype)
    array = w.choice([short_array(w, dtype), input_array(w, dtype, 1)])
    test = w.choice([f"0 <= {{0}} < len({array})", f"{{0}} < {array}.size and {{0}} >= -{array}.size"])
    if w.chance(0.3):
        return f"({array}[{{0}}] if {{0}} < {array}.size else {{1}})", s.pure(POSITION), sort
    return f"({array}[{{0}}] if {test} else {{1}})", s.pure(w.choice([INT, INDEX])), sort


@rule("number", 1.5, "views")
def length(s, sort):
    measured = s.writer.choice([sequence(read_type(s.writer.dtypes[0])), any_view(s, s.writer.dtypes[0])])
    return (s.writer.choice(["len({0})", "{0}.size", "{0}.shape[0]"]), measured) if sort == INT else None


@rule("number", 1.5, "views")
def sequence_reduction(s, sort):
    if sort == BOOL:
        return s.writer.choice(["{0}.any()", "{0}.all()"]), sequence(read_type(s.writer.dtypes[0]))
    form = s.writer.choice(["{0}.sum()", "np.sum({0})", "{0}.prod()"])
    return None if sort.dtype == "uint32" else (form, sequence(sort.dtype))


@rule("line", 6, leaf=True)
def input_line(s, sort):
    if s.writer.chance(0.35):
        return input_array(s.writer, sort.dtype, 1)
    forms = {"[{0}]": 4, "[:, {0}]": 1, "[..., {0}]": 0.3, ".T[{0}]": 0.5, "[{0}, ::-1]": 0.5}
    return input_array(s.writer, sort.dtype, 2) + s.writer.weighted(forms), INDEX


@rule("number", 30, "lines", leaf=True)
def line_element(s, sort):
    found = s.variable(lambda each: each.sort.kind == "line" and read_type(each.sort.dtype) == sort.dtype)
    return found.name + "[{0}]", INDEX


@rule("view", 4, leaf=True)
def input_view(s, sort):
    return ("{0}", line(sort.dtype)) if sort.space == "global" and not sort.writable else None


@rule("view", 3, leaf=True)
def own_row(s, sort):
    return "{}[{}]".format(*own_array(s, "rows", sort.dtype)) if sort.space == "global" else None


@rule("view", 6)
def sliced(s, sort):
    if s.writer.chance(0.3):
        form = s.writer.choice(["{0}[{1} % len({0}) :]", "{0}[: 1 + {1} % len({0})]", "{0}[{1} % len({0}) :: -1]"])
        return form, s.leaf(sort), s.pure(INT)
    step = s.writer.parameter("step", "step")
    return "{0}" + s.writer.choice(["[::-1]", "[::2]", "[-2:]", "[:3]", "[::-3]", "[None][0]", f"[::{step}]"]), sort


@rule("sequence", 2, leaf=True)
def whole_array(s, sort):
    return short_array(s.writer, s.writer.dtype_read_as(sort.dtype))


@rule("sequence", 4, leaf=True)
def short_slice(s, sort):
    w, base = s.writer, any_view(s, s.writer.dtype_read_as(sort.dtype))
    if w.chance(0.4):
        return "{0}" + w.choice(["[:3]", "[1:4]", "[-3:]", "[3::-1]", "[1:6:2]", "[:-4:-1]", "[2:1]"]), base
    if w.chance(0.5):
        return "{0}[: {1} % 5]", base, INT
    return f"{{0}}[{{1}} : {{2}} : {w.choice([1, 2, -1, w.parameter('step', 'step')])}][:4]", base, INT, INT


@rule("place", 6, leaf=True)
def own_place(s, sort):
    return own_element(s, sort.dtype)


@rule("place", 1, leaf=True)
def row_place(s, sort):
    name, index = own_array(s, "rows", sort.dtype)
    return f"{name}[{index}, {{0}} % 4{s.writer.choice(['', ' - 4'])}]", INDEX


@rule("place", 6, leaf=True)
def named_view_place(s, sort):
    found = s.variable(lambda each: each.sort.kind == "view" and each.sort.writable and each.sort.dtype == sort.dtype)
    return element_of(s, found.sort)


@rule("place", 2, "views")
def view_place(s, sort):
    return element_of(s, any_view(s, sort.dtype, writable=True))


def _stored_dtype(s):
    named = [variable.sort.dtype for variable in s.variables if variable.sort.kind in ("view", "private")]
    return s.writer.choice(s.writer.dtypes + named)


@rule("statement", 4, leaf=True, writes=True)
def store(s, sort):
    dtype = _stored_dtype(s)
    return "{0} = {1}", place(dtype), storable(s.writer, dtype)


@rule("statement", 4, leaf=True, writes=True)
def update(s, sort):
    name = read_type(dtype := _stored_dtype(s))
    return f"{{0}} {update_operator(s.writer, name)}= {{1}}", place(dtype), partner(s.writer, name)


@rule("statement", 1.5, "views", leaf=True, writes=True)
def fill(s, sort):
    name = read_type(dtype := _stored_dtype(s))
    form = s.writer.choice(["{0}[:] = {1}", "{0}.fill({1})", f"{{0}}[...] {update_operator(s.writer, name)}= {{1}}"])
    return form, any_view(s, dtype, writable=True), number(name)


@rule("statement change", 8, leaf=True, writes=True)
def view_update(s, sort):
    found = s.variable(lambda variable: variable.sort.kind == "view" and variable.sort.writable)
    name = read_type(found.sort.dtype)
    return f"{found.name} {update_operator(s.writer, name)}= {{0}}", number(name)


def observation(s, variable):
    """A statement that makes a variable's value part of the program's output."""
    sort, name = variable.sort, variable.name
    match sort.kind:
        case "number":
            dtype, value = sort.dtype, name
        case "mixed":
            dtype, value = "float64", f"{name} % 1024"
        case "index":
            dtype = s.writer.dtypes[0]
            is_used = s.writer.chance(0.5)
            dtype, value = (dtype, f"{input_array(s.writer, dtype, 1)}[{name}]") if is_used else ("int", name)
        case "view" | "line":
            dtype, value = read_type(sort.dtype), f"{name}[{s.writer.choice([0, -1])}]"
        case "private":
            target, index = own_array(s, "rows", sort.dtype, reuse=0)
            whole = name if len(sort.shape) == 1 else f"{name}[{s.writer.randrange(2)}]"
            return Node(STATEMENT, f"{target}[{index}, :{sort.shape[-1]}] = {whole}")
        case "record":
            dtype, value = s.writer.fields["x"], f"{name}.x"
        case "struct":
            dtype, value = sort.dtype[1], f"{name}.gap"
        case "stream":
            dtype, value = "float32", f"{name}.random()"
        case "pair":
            items = [variable._replace(name=f"{name}[{at}]", sort=item) for at, item in enumerate(sort.dtype)]
            return block(*(observation(s, item) for item in items))
        case _:
            dtype, value = "int", name
    return Node(STATEMENT, f"{own_element(s, stored_type(dtype), reuse=0)} = {value}")
