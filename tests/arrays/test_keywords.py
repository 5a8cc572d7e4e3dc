"""Every function, ufunc and method that NumPy has too, with every keyword in NumPy's signature for it.

A call must give NumPy's result, or else be refused with an error that names the keyword. The functions and their keywords
are found by introspection. A new function is thus covered at once, and a new keyword fails until it has values below.
"""

import inspect
import itertools
from dataclasses import dataclass

import numpy as np
import pytest

import lapilli as lp
from lapilli._arrays.ufuncs import Ufunc
from random_arrays import assert_same

pytestmark = pytest.mark.filterwarnings("ignore")

ERRORS = (TypeError, ValueError, IndexError, AttributeError)

# Neither row-major nor column-major, and with fractions that a wrong cast would lose.
CUBE = (np.arange(18.0) * 7 % 11 / 4 + 0.25).reshape(3, 2, 3).swapaxes(0, 1)
MATRIX = np.asfortranarray(CUBE[0])
INTEGERS = (MATRIX * 4).astype(np.int16)
MASK = np.array([True, False, True])


@dataclass
class Output:
    """An `out` of this dtype, in the shape of the result."""

    dtype: type


OPERANDS = {
    "allclose": (MATRIX, MATRIX + 0.01),
    "angle": (MATRIX - 1j,),
    "arange": (7,),
    "array_equal": (np.array([1, np.nan]),) * 2,
    "astype": (CUBE, np.float64),
    "broadcast_to": (MATRIX, (2, 3, 3)),
    "clip": (MATRIX, 0.5, 2),
    "copyto": (MATRIX.astype(np.float32), MATRIX.T),
    "dot": (MATRIX, MATRIX),
    "expand_dims": (MATRIX, 1),
    "eye": (3,),
    "fill": (MATRIX, 2),
    "full": ((2, 3), 1.5),
    "full_like": (CUBE, 1.5),
    "identity": (3,),
    "isclose": (np.array([1, 2, np.nan]), np.array([1.01, 2.5, np.nan])),
    "item": (MATRIX, 5),
    "ldexp": (MATRIX, INTEGERS),
    "linspace": (np.array([0, 1]), 5),
    "matmul": (INTEGERS * 30, INTEGERS * 30),
    "meshgrid": (MATRIX[0], CUBE[:, 0, 0]),
    "moveaxis": (CUBE, 0, 2),
    "outer": (MATRIX[0], MATRIX[1]),
    "reshape": (MATRIX, (9,)),
    "roll": (CUBE, 1),
    "round": (MATRIX * 7.3,),
    "squeeze": (MATRIX[None, :, None],),
    "swapaxes": (CUBE, 0, 2),
    "take": (CUBE, np.array([1, -2, 2])),
    "where": (MASK, MATRIX, 0),
    "bincount": (INTEGERS[0],),
    "broadcast_arrays": (MATRIX, CUBE),
    "compress": (MASK[:2], CUBE),
    ".compress": (CUBE, MASK[:2]),
    "diag": (MATRIX[0],),
    "digitize": (CUBE, np.array([0.5, 1, 2])),
    "einsum": ("ij,jk", MATRIX, INTEGERS),
    "interp": (CUBE, np.array([0.5, 1, 2]), MATRIX[0]),
    "isin": (CUBE, MATRIX[0]),
    "nan_to_num": (np.array([1, np.nan, np.inf, -np.inf]),),
    "pad": (CUBE, 2),
    "put_along_axis": (MATRIX, INTEGERS[:, :1] % 3, 7, 1),
    "searchsorted": (np.array([0.5, 1, 2]), CUBE),
    "take_along_axis": (MATRIX, INTEGERS % 3),
    **dict.fromkeys(["append", "cross", "inner", "tensordot", "vecdot"], (MATRIX, INTEGERS)),
    **dict.fromkeys(["array_split", "repeat", "split", "tile"], (CUBE, 2)),
    **dict.fromkeys(["nanpercentile", "nanquantile", "percentile", "quantile"], (CUBE, 0.3)),
    **dict.fromkeys(["histogram", "histogram_bin_edges"], (MATRIX[0],)),
    # Only a partition at every place has one right answer.
    **dict.fromkeys(["argpartition", "partition"], (MATRIX[0], (0, 1, 2))),
    **dict.fromkeys(["argsort", "unique_values"], (np.sort(MATRIX[0])[::-1],)),
    **dict.fromkeys(["empty", "ones", "zeros"], ((2, 3),)),
    **dict.fromkeys(["column_stack", "concat", "concatenate", "hstack", "stack", "vstack"], ([MATRIX, INTEGERS],)),
    **dict.fromkeys(["all", "any", "count_nonzero"], (np.floor(CUBE),)),
}
"""The positional arguments of each function that takes more than `CUBE`. A method has the same."""

VALUES = {
    "M": [4],
    "append": [0.5, CUBE],
    "atol": [0.6],
    "axes": [(2, 0, 1), [(-1, -2)] * 3],
    "axis": [None, 0, -1, (0, 2)],
    "axis1": [2],
    "axis2": [2],
    "casting": ["no", "unsafe"],
    "copy": [True, False, None],
    "correction": [1],
    "ddof": [1],
    "decimals": [1, -1],
    "deg": [True],
    "device": [None],
    "dtype": [np.float32, np.int32],
    "endpoint": [False],
    "equal_nan": [True],
    "indexing": ["ij"],
    "initial": [2],
    "k": [-1],
    "keepdims": [True],
    "like": [MATRIX],
    "max": [1],
    "mean": [np.ones((1, 1, 1))],
    "min": [1],
    "mode": ["wrap", "clip"],
    "n": [0, 2],
    "ndmax": [1],
    "ndmin": [5],
    "num": [3],
    "offset": [1],
    "order": ["C", "F", "A", "K", None],
    "out": [Output(np.float32), Output(np.int64)],
    "prepend": [0.5],
    "retstep": [True],
    "rtol": [0.1],
    "shape": [(2, 2), (1, 2, 3)],
    "signature": ["ff->f"],
    "sparse": [True],
    "step": [2],
    "stop": [20],
    "subok": [False],
    "where": [MASK, INTEGERS],
    "bins": [3, np.array([0, 1, 2.5])],
    "constant_values": [(1, 2)],
    "kind": ["stable", "table", "introselect"],
    "method": ["nearest", "hazen"],
    "minlength": [30],
    "range": [(0.5, 2)],
    "side": ["right"],
    "sorter": [np.arange(3)],
    "stable": [True],
    "weights": [MATRIX[1]],
    **{name: [0] for name in ("axisa", "axisb", "axisc")},
    **{name: [1.5] for name in ("left", "nan", "neginf", "period", "posinf", "right")},
    **{name: [True] for name in ("assume_unique", "density", "include_initial", "invert", "returned", "sorted")},
    **{name: [True] for name in ("return_counts", "return_index", "return_inverse")},
    "overwrite_input": [False],
    # With any other value, NumPy ignores `casting`.
    "optimize": [False],
}

# NumPy's signatures show these as `**kwargs`.
FORWARDED = {
    "clip": ["where", "dtype", "casting", "order", "subok", "signature"],
    "einsum": ["dtype", "order", "casting"],
    "pad": ["constant_values"],
    "outer": ["out", "where", "dtype", "casting", "order", "subok", "signature"],
    "reduce": ["keepdims", "initial", "where"],
    "view": ["dtype", "type"],
}
VALUES["type"] = [np.recarray]

REFUSED = {"signature", "ndmax", "type", ("matmul", "axes"), ("matmul", "axis"), ("matmul", "keepdims")}
REFUSED |= {("vecdot", keyword) for keyword in ("axes", "keepdims", "order", "subok")}
REFUSED |= {(name, "weights") for name in ("nanpercentile", "nanquantile", "percentile", "quantile")}
"""The keywords that a device does not take, alone or with the one function that does not."""


def shared_names(ours, numpys):
    return sorted(
        name
        for name in dir(ours)
        if not name.startswith("_")
        and callable(theirs := getattr(numpys, name, None))
        and theirs is not getattr(ours, name)
    )


NAMES = shared_names(lp, np)
UFUNCS = [name for name in NAMES if isinstance(getattr(lp, name), Ufunc) and getattr(lp, name).__name__ == name]
# The first two share only their names with NumPy's, and the rest take no arrays.
_LEFT_OUT = ("vectorize", "void", "finfo", "isdtype", "issubdtype")
FUNCTIONS = [name for name in NAMES if not isinstance(getattr(lp, name), Ufunc | type) and name not in _LEFT_OUT]


@pytest.fixture(params=["cpu", "sim"], autouse=True)
def each_device(request):
    """Keywords are handled before any kernel is compiled, so one device that compiles is enough."""
    default = lp.get_device()
    yield lp.select_device(request.param)
    lp.select_device(default)


def keywords_of(function, given):
    """The names of the parameters that remain after some positional arguments."""
    parameters = list(inspect.signature(function).parameters.values())
    starred = [at for at, parameter in enumerate(parameters) if parameter.kind == parameter.VAR_POSITIONAL]
    names = []
    for parameter in parameters[min([given, *starred]) :]:
        if parameter.kind == parameter.VAR_KEYWORD:
            names += FORWARDED.get(function.__name__) or keywords_of(getattr(np, function.__name__), 1)
        elif parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            names.append(parameter.name)
    return list(dict.fromkeys(names))


def placed(value, xp):
    """A fresh copy of an argument for NumPy or for the device, with its axes in the same order."""
    if isinstance(value, list | tuple):
        return type(value)(placed(item, xp) for item in value)
    return xp.array(value) if isinstance(value, np.ndarray) else value


def outcome(call, xp, args, keywords):
    """The result of a call, and its arguments afterwards."""
    args, keywords = placed(args, xp), {name: placed(value, xp) for name, value in keywords.items()}
    return call(xp, *args, **keywords), args, keywords


def with_outputs(call, args, keywords):
    """Replaces an `Output` with an array, or for a function with several results, a tuple of them."""
    if "out" not in keywords:
        return keywords
    result = outcome(call, np, args, {name: keywords[name] for name in keywords.keys() & {"axis", "keepdims"}})[0]
    blank = np.full(np.shape(result[0] if isinstance(result, tuple) else result), 9, keywords["out"].dtype)
    return keywords | {"out": (blank,) * len(result) if isinstance(result, tuple) else blank}


def assert_agrees(got, expected, context, has_values=True):
    if isinstance(expected, tuple | list):
        assert len(got) == len(expected), context
        for ours, theirs in zip(got, expected, strict=True):
            assert_agrees(ours, theirs, context, has_values)
    elif isinstance(got, lp.ndarray):
        assert_same(got, expected if has_values else got.asnumpy(), context, ulps=16)
        assert (got.shape, got.dtype) == (np.shape(expected), np.asarray(expected).dtype), context
        assert (got.__hash__ is None) == isinstance(expected, np.ndarray), context
    else:
        assert np.array_equal(got, expected), context


def check_call(name, call, args, keywords):
    context = f"{name} with {keywords}"
    try:
        keywords = with_outputs(call, args, keywords)
        expected, host_args, host_keywords = outcome(call, np, args, keywords)
    except ERRORS:
        if not is_lenient(name, keywords):
            with pytest.raises(ERRORS):
                pytest.fail(f"{context} gave {outcome(call, lp, args, keywords)[0]!r}, and NumPy raises")
        return
    refused = [keyword for keyword in keywords if {keyword, (name, keyword)} & REFUSED]
    try:
        got, device_args, device_keywords = outcome(call, lp, args, keywords)
    except TypeError as error:
        assert any(keyword in str(error) for keyword in refused), f"{context}: {error}"
        return
    # NumPy leaves the elements that a ufunc's mask excludes uninitialised, unless there is an `out`.
    is_masked = "where" in keywords and "out" not in keywords and (name in UFUNCS or name.endswith(("clip", "outer")))
    assert_agrees(got, expected, context, has_values=not (is_masked or name.startswith("empty")))
    assert_agrees(device_args, host_args, context)
    if "out" in keywords:
        assert_agrees(device_keywords["out"], host_keywords["out"], context)
        assert got is device_keywords["out"] or isinstance(got, tuple), context
    elif isinstance(expected, np.ndarray):
        # NumPy's `array` takes "A" for "K" when it casts, against its own documentation.
        if keywords.get("order") and not (name in ("array", "asarray") and keywords["order"] == "A"):
            # The stride along an axis of one element means nothing.
            assert got.squeeze().strides == expected.squeeze().strides, context
        if isinstance(host_args[0], np.ndarray) and name != "from_dlpack":
            assert (got._memory is device_args[0]._memory) == np.shares_memory(expected, host_args[0]), context


def is_lenient(name, keywords):
    """Whether NumPy refuses a call for a reason of its own, although it has one clear meaning."""
    if name in (".std", ".var"):
        return "correction" in keywords
    if name == "einsum":
        return keywords.get("order", "K") is None
    return "out" in keywords and name.lstrip(".") in ("argmax", "argmin", "nanargmax", "nanargmin", "dot", "take")


def check_keywords(name, call, args, keywords, together=2):
    """Calls a function with no keyword, with each alone, and with each pair."""
    for count in range(together + 1):
        for names in itertools.combinations(keywords, count):
            for values in itertools.product(*(VALUES[keyword] for keyword in names)):
                check_call(name, call, args, dict(zip(names, values, strict=True)))


def operands_of(ufunc):
    takes_floats = any(loop.startswith("d") for loop in ufunc.types)
    return OPERANDS.get(ufunc.__name__, (MATRIX if takes_floats else INTEGERS, INTEGERS)[: ufunc.nin])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name):
    args = OPERANDS.get(name, (CUBE,))

    def call(xp, *args, **keywords):
        # NumPy itself takes `like`, and passes the call on to that array's library.
        return getattr(np if "like" in keywords else xp, name)(*args, **keywords)

    check_keywords(name, call, args, keywords_of(getattr(np, name), len(args)))


# NumPy's `to_device` knows only the host.
@pytest.mark.parametrize("name", [name for name in shared_names(lp.ndarray, np.ndarray) if name != "to_device"])
def test_methods(name):
    args = OPERANDS.get(f".{name}") or OPERANDS.get(name, (CUBE,))
    keywords = keywords_of(getattr(np.ndarray, name), len(args))
    check_keywords(f".{name}", lambda xp, a, *args, **keywords: getattr(a, name)(*args, **keywords), args, keywords, 1)


@pytest.mark.parametrize("name", UFUNCS)
def test_ufuncs(name):
    ufunc = getattr(np, name)
    # All ufuncs share the code for their keywords, so a few of each shape stand for the rest in the pairs.
    together = 2 if name in ("add", "divmod", "less", "sqrt") else 1
    keywords = keywords_of(ufunc, ufunc.nin)
    check_keywords(name, lambda xp, *args, **keywords: ufunc(*args, **keywords), operands_of(ufunc), keywords, together)


@pytest.mark.parametrize(
    "spelled",
    "add.reduce multiply.reduce minimum.reduce maximum.reduce logical_or.reduce logical_and.reduce add.accumulate "
    "multiply.accumulate subtract.outer".split(),
)
def test_methods_of_ufuncs(spelled):
    name, method = spelled.split(".")
    args = (MATRIX[0], MATRIX[1]) if method == "outer" else (CUBE,)
    keywords = keywords_of(getattr(getattr(np, name), method), len(args))

    def call(xp, *args, **keywords):
        return getattr(getattr(xp, name), method)(*args, **keywords)

    check_keywords(spelled, call, args, keywords, 1)


@pytest.mark.parametrize("name", shared_names(lp.random.Generator, np.random.Generator))
def test_random_generators(name):
    """The streams differ from NumPy's, so each keyword is judged by the distribution that it gives."""
    values = {
        "size": (40, 100),
        "out": np.zeros((40, 100)),
        "low": -3,
        "high": 2,
        "loc": 5,
        "scale": 3,
        "endpoint": True,
    }
    values["dtype"] = np.int8 if name == "integers" else np.float32
    for keyword in keywords_of(getattr(np.random.Generator, name), 1):
        keywords = {"size": 4000} if keyword != "out" else {}
        keywords |= ({"low": -1, "high": 1} if name == "integers" else {}) | {keyword: values[keyword]}
        got, expected = (
            np.asarray(getattr(xp.random.default_rng(0), name)(**{k: placed(v, xp) for k, v in keywords.items()}))
            for xp in (lp, np)
        )
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype), keyword
        np.testing.assert_allclose([got.mean(), got.std()], [expected.mean(), expected.std()], atol=0.1 * got.std())
