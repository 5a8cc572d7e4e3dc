"""Literals, operators, casts and functions."""

from ..tree import BOOL, INDEX, INT, UNIFORM, family, number, stored_type
from ..writer import NARROW, rule

EDGES = [255, 256, 1000, -1000, 2**15, 2**16 + 1, 2**31 - 1, 2**31, -(2**31), 2**32, 2**40 + 3, 2**63 - 1, -(2**63)]
COMPARISONS = ["<", "<=", "==", "!=", ">", ">="]


def literal_text(w, name):
    match family(name):
        case "bool":
            return w.choice(["True", "False"])
        case "int":
            value = w.choice(EDGES) if w.chance(0.12) else w.randint(-4, 9)
        case "float":
            value = w.choice([0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 0.1, -2.5, 3.0, 1e10, 1e-3])
        case _:
            value = complex(w.randint(-2, 3), w.choice([0.5, -1, 2]))
    # Python ints that are known when compiling do not wrap, so large ones are int64, lest a product of them be refused.
    if name == "int" and abs(value) > 1000:
        return f"np.int64({value})"
    if name == "int" or (name == "float64" and w.chance(0.5)):
        return f"({value})" if str(value).startswith("-") else str(value)
    return f"np.{name}({value})"


def partner(w, name):
    """The sort of a second operand that leaves the result with the type of the first."""
    lower = {"float32": ["int"], "float64": ["int", "float32"], "complex64": ["float32"], "complex128": ["float64"]}
    return number(w.choice(lower[name]) if name in lower and w.chance(0.25) else name)


def real_number(w):
    sort = w.any_number()
    return INT if family(sort.dtype) == "complex" else sort


def float_number(w):
    return number(w.choice([name for name in w.types if family(name) == "float"] or ["float32"]))


@rule("number", 2, leaf=True)
def literal(s, sort):
    return literal_text(s.writer, sort.dtype) if sort != BOOL or s.writer.chance(0.05) else None


@rule("number", 2, leaf=True)
def argument(s, sort):
    return s.writer.parameter("p", "number", sort.dtype) if sort != BOOL or s.writer.chance(0.3) else None


@rule("number", 3, "captures", leaf=True)
def captured(s, sort):
    if s.writer.chance(0.6):
        return s.writer.parameter("C", "captured number", sort.dtype)
    if s.writer.chance(0.5):
        return s.writer.parameter("TUPLE", "captured tuple", sort.dtype) + "[{0} % 3]", s.leaf(INDEX)
    return s.writer.parameter("TABLE", "captured table", s.writer.dtype_read_as(sort.dtype)) + "[{0} % 5]", INDEX


@rule("number", 3, leaf=True)
def small_integer(s, sort):
    return ("{0}", INDEX) if sort == INT else None


@rule("number", 8)
def arithmetic(s, sort):
    if sort == BOOL:
        return None
    parts = [sort, partner(s.writer, sort.dtype)]
    return f"({{0}} {s.writer.choice('++--**')} {{1}})", *s.writer.sample(parts, 2)


@rule("number", 1)
def sign(s, sort):
    forms = {"int": ["(-{0})", "abs({0})", "(+{0})"], "float": ["(-{0})", "abs({0})"], "complex": ["(-{0})"]}
    return None if sort == BOOL else (s.writer.choice(forms[family(sort.dtype)]), sort)


@rule("number", 5, "division")
def division(s, sort):
    w = s.writer
    if family(sort.dtype) == "float":
        if sort.dtype == "float64" and w.chance(0.2):
            return "({0} / ({1} | 1))", INT, INT
        operator = w.weighted({"/": 8, "//": 1, "%": 1})
        return f"(np.{sort.dtype}({{0}}) {operator} {{1}})", sort, partner(w, sort.dtype)
    if family(sort.dtype) != "int":
        return None
    form = w.weighted({"({{0}} // {})": 4, "({{0}} % {})": 4, "divmod({{0}}, {})[0]": 0.5, "divmod({{0}}, {})[1]": 0.5})
    if w.chance(0.6):
        return form.format(w.choice([1, 2, 3, 4, 7, 8, 10, 100, *[-1, -3, -4, 1000, 2**32] * (sort == INT)])), sort
    return form.format(w.choice(["({1} | 1)", "({1} or 3)"])), sort, sort


@rule("number", 5, "bits")
def bitwise(s, sort):
    w = s.writer
    if sort == BOOL:
        return f"({{0}} {w.choice('&|^')} {{1}})", BOOL, BOOL
    if family(sort.dtype) != "int":
        return None
    shift = w.choice(["np.int64({0}) <<" if sort == INT else "{0} <<", "{0} >>"])
    return w.choice(
        [
            (f"({{0}} {w.choice('&|^')} {{1}})", sort, sort),
            (f"({{0}} & {w.choice([1, 3, 7, 15, 127])})", sort),
            (f"({shift} {w.choice([1, 2, 5, 31, 32, 63, 64])})", sort),
            (f"({shift} {{1}} % 70)", sort, sort),
            ("({0} << {1} % 8)", sort, sort),
            ("(~{0})", sort),
        ]
    )


@rule("number", 8, "bits")
def bit_function(s, sort):
    w, name = s.writer, sort.dtype
    if family(name) == "float":
        # The top bit of the exponent is cleared, so that the bits are never those of a NaN.
        width = name.removeprefix("float")
        bits = f"(np.int{width}({{0}}) & ~np.int{width}(1 << {int(width) - 2}) | np.int{width}(1 << {int(width) - 3}))"
        return f"{bits}.view(np.{name})", INT
    if family(name) != "int":
        return None
    forms = [("lp.bit_reverse({0})", sort), ("lp.mul_high({0}, {1})", sort, sort)]
    if sort == INT:
        operand, floats = number(w.choice([each for each in w.types if family(each) == "int"])), float_number(w)
        counts = ["lp.clz({0})", "lp.ctz({0})", "({0}).bit_count()", "({0}).bit_length()", "int(np.bitwise_count({0}))"]
        bits = f"int(np.fmax(np.{floats.dtype}({{0}}), -1.0).view(np.{floats.dtype.replace('float', 'int')}))"
        forms += [*((count, operand) for count in counts), (bits, floats)]
    return w.choice(forms)


@rule("number", 5, "math")
def integer_function(s, sort):
    if sort == BOOL:
        compared = float_number(s.writer)
        return f"math.isclose({{0}}, {{1}}{s.writer.choice(['', ', rel_tol=0.5', ', abs_tol=2'])})", compared, compared
    binary = ["math.gcd({0} | 1, {1})", "math.lcm({0} % 9999, {1} % 99 - 9)", "math.comb({0} % 60, {1} % 40)"]
    forms = [(form, INT, INT) for form in [*binary, "math.perm({0} % 30, {1} % 9)"]]
    forms += [("math.isqrt(max({0}, 0))", INT), ("math.factorial({0} % 21)", INT)]
    return s.writer.choice([*forms, ("pow({0}, {1} % 99, {2} | 1)", INT, INT, INT)]) if sort == INT else None


@rule("number", 2)
def extreme(s, sort):
    if family(sort.dtype) not in ("int", "float"):
        return None
    names = ["min", "max"] * 3 + ["np.minimum", "np.maximum", "np.fmin", "np.fmax"] * ("math" in s.writer.features)
    return f"{s.writer.choice(names)}({{0}}, {{1}})", sort, sort


@rule("number", 1)
def chosen_double(s, sort):
    """A choice among doubles that is rounded only afterwards."""
    first, second = (literal_text(s.writer, "float64") for _ in range(2))
    return (f"np.float32({first} if {{0}} else {second})", BOOL) if sort.dtype == "float32" else None


@rule("number", 6, "math")
def rounded_function(s, sort):
    """Its last bits are open, so it is only compared with a level that it comes near at hardly any whole number."""
    if sort != BOOL and sort != INT:
        return None
    name, level = s.writer.choice([("exp", 30), ("log", 1.5), ("sin", 0.3), ("cos", -0.2)])
    test = f"(np.{name}(np.{float_number(s.writer).dtype}({{0}})) < {level})"
    return (test if sort == BOOL else f"int{test}"), INT


@rule("number", 4, "math")
def function(s, sort):
    w = s.writer
    match family(sort.dtype):
        case "bool":
            return f"{w.choice(['math', 'np'])}.{w.choice(['isnan', 'isinf', 'isfinite'])}({{0}})", float_number(w)
        case "int":
            form = w.choice(["({0} ** 2)", "pow({0}, 3)", "np.sign({0})", "np.square({0})", "np.clip({0}, 1, 6)"])
            return form, sort
        case "complex":
            return "np.conjugate({0})", sort
    unary = ["np.floor", "np.ceil", "np.trunc", "np.rint", "np.sqrt", "math.sqrt", "math.fabs", "np.square", "np.sign"]
    return w.choice(
        [
            *[(f"{w.choice(unary)}({{0}})", sort)] * 5,
            # The sign of a NaN is not defined, so `fmax` keeps one from being the source of a sign.
            ("math.copysign({0}, np.fmax({1}, -1.0))", sort, sort),
            ("math.ldexp({0}, {1} % 9 - 4)", sort, INT),
            ("np.where({0}, {1}, {2})", BOOL, sort, sort),
        ]
    )


@rule("number", 4, "casts")
@rule("number", 0.7)
def cast(s, sort):
    w, source = s.writer, s.writer.any_number()
    if family(source.dtype) == "complex" and family(sort.dtype) != "complex":
        source = s.node(number("float64"), w.choice(["({0}).real", "({0}).imag"]), source)
        return None if family(sort.dtype) != "float" else (f"np.{sort.dtype}({{0}})", source)
    names = [f"np.{stored_type(sort.dtype)}"]
    if sort.dtype in ("int", "float64", "bool"):
        names.append(family(sort.dtype))
    if family(source.dtype) == "float" and family(sort.dtype) == "int":
        names += ["round", "math.floor", "math.ceil", "math.trunc"] * (sort == INT)
        return f"{w.choice(names)}(np.fmin(np.fmax({{0}}, -1e12), 1e12))", source
    return f"{w.choice(names)}({{0}})", source


@rule("number", 2, "narrow")
def mixed_widths(s, sort):
    first, second = (number(s.writer.choice(NARROW)) for _ in range(2))
    return (f"int({{0}} {s.writer.choice('+-*&|^')} {{1}})", first, second) if sort == INT else None


@rule("number", 12, leaf=True)
def comparison(s, sort):
    if sort != BOOL:
        return None
    w, operator = s.writer, s.writer.choice(COMPARISONS)
    compared = real_number(w)
    compared = INT if compared == BOOL else compared
    return w.choice(
        [
            (f"({{0}} {operator} {{1}})", compared, compared),
            (f"({{0}} {operator} {w.randint(0, 4)})", compared),
            (f"({{0}} {operator} {{1}})", INDEX, w.choice([INDEX, UNIFORM])),
            (f"({{0}} % {w.randint(2, 4)} {w.choice(['==', '!='])} {w.randint(0, 1)})", w.choice([INT, INDEX])),
        ]
    )


@rule("number", 10, "captures", leaf=True)
def captured_test(s, sort):
    """The compiler knows its outcome, and does not type the side of a branch that it rules out."""
    name = s.writer.parameter("C", "captured number", "int")
    return f"({name} {s.writer.choice(COMPARISONS)} {s.writer.choice([0, 4, 10**6])})" if sort == BOOL else None


@rule("number", 4)
def logic(s, sort):
    if sort != BOOL:
        return None
    return s.writer.choice(
        [
            ("({0} and {1})", BOOL, BOOL),
            ("({0} or {1})", BOOL, BOOL),
            ("(not {0})", s.writer.choice([BOOL, real_number(s.writer)])),
            ("({0} <= {1} < {2})", INT, INT, INT),
            (f"({{0}} {s.writer.choice(['in', 'not in'])} (1, 2, {{1}}))", INT, INT),
        ]
    )


@rule("number", 0.5, "branches")
def short_circuit(s, sort):
    return f"({{0}} {s.writer.choice(['and', 'or'])} {{1}})", sort, sort
