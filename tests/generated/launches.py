"""Chooses the launches of a program.

The first is usually plain, so that the compiler makes a variant with many assumptions. Each later one changes one thing:
the grid, the scalars or an array. If it changed more, a launch condition that is missing would hide behind one that is
there.
"""

import math

from .arguments import Accessor, Array, Launch, Number, SameAs
from .grammar.groups import LARGEST_GROUP
from .grammar.numbers import EDGES
from .tree import MOST_ITERATIONS, family

# An "input" is only read, and any index is in bounds for it. So are "indices", which hold counts. A "short" array is
# only read, and may be empty. An "own" array has an element for each work-item, and "rows" has at least four.
# "totals" and "counters" are changed by atomics alone.
ARRAY_ROLES = ("input", "indices", "short", "own", "rows", "totals", "counters")
# The sizes along each axis, by the number of axes. With LAPILLI_SATURATION=4, coarsening starts at 16 work-items, and
# at 64 for a square tile. The simulator's time goes by the number of work-items, so few launches are larger.
SIZES = {
    1: {(1,): 0.5, (3,): 1, (7,): 1, (16,): 5, (17,): 3, (18,): 2, (19,): 2, (20,): 2, (24,): 1, (33,): 1, (40,): 0.5},
    2: {(4, 4): 4, (5, 4): 2, (4, 5): 2, (8, 2): 1, (6, 3): 1, (1, 5): 0.5, (17, 2): 0.5, (8, 8): 0.7, (9, 8): 0.5},
    3: {(4, 2, 2): 3, (5, 2, 2): 2, (4, 4, 2): 1, (3, 1, 3): 1, (2, 5, 2): 1},
}


def _grid(w):
    size = w.weighted(SIZES[w.axes])
    if not w.has_groups:
        return size, None
    local = tuple(w.choice([each for each in range(1, extent + 1) if extent % each == 0]) for extent in size)
    if "subgroups" in w.features:
        # Vulkan does not say how a group of several rows is divided into subgroups.
        local = (w.choice([size[0], local[0]]), *[1] * (w.axes - 1))
    return size, local if math.prod(local) <= LARGEST_GROUP else (*local[:-1], 1)


def _number(w, name, is_plain):
    match family(name):
        case "bool":
            return w.chance(0.5)
        case "int":
            value = w.randint(1, 9) if is_plain else w.choice([w.randint(-9, 0), -5000, 5000, w.choice(EDGES)])
            return value if name == "int" else Number(name, value)
        case "float":
            value = w.choice([0.5, 2.0, 1.1] if is_plain else [0.0, -0.0, -1.5, 1e20, "inf", "nan"])
            return Number(name, value)
    return Number(name, complex(w.randint(-2, 2), 0.5))


def _captured_number(w, name, is_plain):
    """It is a constant to the compiler, so a large integer is an int64, as a large literal is."""
    value = _number(w, name, is_plain)
    return Number("int64", value) if name == "int" and abs(value) > 5000 else value


def _scalar(w, parameter, is_plain):
    match parameter.role:
        case "number":
            return _number(w, parameter.dtype, is_plain)
        case "captured number":
            return _captured_number(w, parameter.dtype, is_plain)
        case "captured tuple":
            return tuple(_captured_number(w, parameter.dtype, is_plain) for _ in range(3))
        case "captured table":
            return Array(parameter.dtype, (5,), w.randrange(1000))
        case "accessor":
            return Accessor(parameter.dtype, LARGEST_GROUP)
        case "count":
            return w.choice([2, 3, 4, 4, 5, 8] if is_plain else [-2, -1, -1, 0, 0, 1, 3, 7, 9, MOST_ITERATIONS])
        case "shift":
            return w.randint(1, 3) if is_plain else w.randint(-3, 0)
        case "step":
            return w.randint(1, 2) if is_plain else w.choice([-2, -1, 3])


def _array(w, parameter, size, limits, dtype):
    """A contiguous array that keeps the promise of its role."""
    # An input is long enough for any position plus a loop's counter, and its rows are aligned.
    span = -(-(max(*size, MOST_ITERATIONS) + MOST_ITERATIONS + 8) // 4) * 4
    match parameter.role:
        case "input":
            shape = (span,) * parameter.detail
        case "indices" | "totals" | "counters":
            return Array(dtype, (span,), w.randrange(1000), "small")
        case "short":
            shape = (w.choice([0, 1, 2, 3, 4, 5, 8]),)
        case _:
            axes, mapping = parameter.detail
            first = {"{} + 1": limits[0] + 1, "2 * {}": 2 * limits[0]}.get(mapping, limits[0])
            shape = tuple(limits[axis] if axis else first for axis in axes)
            shape += (w.choice([4, 4, 4, 5]),) * (parameter.role == "rows")
    return Array(dtype, shape, w.randrange(1000))


def _plain_launch(w, parameters, record, scalars):
    """A launch on a new grid with contiguous arrays, and with the scalars of an earlier launch if there was one."""
    size, local = _grid(w)
    # Under a guard, the arrays end before the launch does, or go on after it.
    slack = [0, -1, -3, 2, 5, 12] if "guards" in w.features else [0]
    limits, arguments = [max(1, extent + w.choice(slack)) for extent in size], {}
    for name, parameter in parameters.items():
        if parameter.role == "limit":
            arguments[name] = limits[parameter.detail]
        elif parameter.role in ARRAY_ROLES:
            dtype = record if parameter.dtype == "record" else parameter.dtype
            arguments[name] = _array(w, parameter, size, limits, dtype)
        else:
            arguments[name] = scalars[name] if scalars else _scalar(w, parameter, is_plain=w.chance(0.9))
    return Launch("sycl" if w.is_sycl else "cuda", size, local, arguments)


def _with_other_scalars(w, parameters, launch):
    names = [name for name, parameter in parameters.items() if parameter.role not in (*ARRAY_ROLES, "limit")]
    changed = w.sample(names, min(len(names), w.randint(1, 3)))
    return launch.given({name: _scalar(w, parameters[name], is_plain=False) for name in changed})


def _with_other_array(w, parameters, launch):
    """Changes one array: its length, its being apart from the others, or its layout."""
    names = [name for name, value in launch.arguments.items() if parameters[name].role in ARRAY_ROLES]
    names = [name for name in names if isinstance(launch.arguments[name], Array)]
    inputs = [name for name in names if parameters[name].role == "input"]
    if w.fault == "IndexError" and inputs and w.chance(0.8):
        array = launch.arguments[name := w.choice(inputs)]
        shape = list(array.shape)
        shape[w.randrange(len(shape))] = max(4, w.choice([*launch.size, MOST_ITERATIONS // 2]) + w.randint(-1, 2))
        return launch.given({name: array._replace(shape=tuple(shape))})
    if not names:
        return launch
    array = launch.arguments[name := w.choice(names)]
    twins = [other for other in names[: names.index(name)] if parameters[other] == parameters[name]]
    if twins and parameters[name].role in ("own", "rows") and w.chance(0.4):
        return launch.given({name: SameAs(w.choice(twins))})
    steps = tuple(w.choice([1, -1, -1, 2, -2]) for _ in array.shape)
    layout = w.choice([{"offset": w.randint(1, 3)}, {"steps": steps}, {"order": "F", "offset": w.randint(0, 1)}])
    return launch.given({name: array._replace(**layout)})


def _with_other_contents(w, launch):
    arrays = {name: value for name, value in launch.arguments.items() if isinstance(value, Array)}
    return launch.given({name: array._replace(seed=w.randrange(1000)) for name, array in arrays.items()})


def choose(w, parameters):
    """The launches of a program that uses these parameters."""
    formats = [w.fields["x"], w.fields["y"], f"(2,){w.fields['z']}"]
    record = {"names": list(w.fields), "formats": formats, "aligned": w.chance(0.5)}
    first = _plain_launch(w, parameters, record, None)
    launches = [_with_other_array(w, parameters, first) if w.chance(0.15) else first]
    for change in w.sample(["scalars", w.weighted({"grid": 5, "array": 4 + 6 * (w.fault == "IndexError")})], 2):
        model = w.choice(launches)
        if change == "grid":
            launches.append(_plain_launch(w, parameters, record, model.arguments))
        else:
            changed = (_with_other_scalars if change == "scalars" else _with_other_array)(w, parameters, model)
            launches.append(_with_other_contents(w, changed))
    # The compiler stops treating a captured number as a constant once it has changed several times.
    captured = {name: parameter for name, parameter in parameters.items() if parameter.role == "captured number"}
    if captured and w.chance(0.3):
        return (first, *(_with_other_scalars(w, captured, first) for _ in range(4)))
    return tuple(launches)
