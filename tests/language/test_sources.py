"""What is compiled is the function that Python has, whatever has become of its text."""

import functools
import importlib
import linecache
import os
import sys

import numpy as np
import pytest

import lapilli as lp
from lapilli._language.source.lookup import source_of
from support import define, run_cells


def result_of(kernel, *args):
    out = np.zeros(1, int)
    kernel.forall(1)(out, *args)
    return out[0]


def calling(helper):
    @lp.kernel
    def put(out):
        out[0] = helper(2)

    return put


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Imports a text as a module. Gives the module, and a function that saves other text in its file."""

    def load(text):
        path = tmp_path / "mine.py"
        path.write_text(text)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(sys.modules, "mine", raising=False)

        def save(edited):
            # The time of the file stays, as it does for an edit within one tick of the clock.
            stamp = path.stat()
            path.write_text(edited)
            os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))

        return importlib.import_module("mine"), save

    return load


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("return x + 1", "return x + 2"),
        ("return x + 1", "return x + 1.0"),
        ("return x * 0.0", "return x * -0.0"),
        ("return x + A", "return x + B"),
        ("return (lambda: x + 1)()", "return (lambda: x + 2)()"),
        ("return x + 1", "return x +"),
    ],
)
def test_an_edit_that_was_not_imported_is_refused(device, imported, before, after):
    module, save = imported(f"A, B = 1, 2\ndef helper(x):\n    {before}\n")
    save(f"A, B = 1, 2\ndef helper(x):\n    {after}\n")
    with pytest.raises(lp.CompileError, match="changed since it was imported"):
        result_of(calling(module.helper))


def test_a_function_is_found_where_an_edit_has_moved_it(device, imported):
    module, save = imported("import math\ndef helper(x):\n    return math.floor(x + 1.5)\n")
    save("import math\ndef helper(x):\n    return 9\n\ndef helper(x):\n    # Up.\n    return math.floor(x + 1.5)\n")
    assert result_of(calling(module.helper)) == 3 and source_of(module.helper).first_line == 5


def test_a_decorated_function_keeps_the_text_that_was_imported(device, imported):
    module, save = imported("import lapilli as lp\n@lp.device_func\ndef helper(x):\n    return x + 1\n")
    save("")
    linecache.clearcache()
    assert result_of(calling(module.helper)) == 3


def test_a_factory_is_not_given_the_text_of_a_later_edit(imported):
    text = "import lapilli as lp\ndef make():\n    return lp.device_func(lambda x: x + {})\n"
    module, save = imported(text.format(1))
    save(text.format(22))
    with pytest.raises(lp.CompileError, match="changed since it was imported"):
        result_of(calling(module.make()))


@pytest.mark.parametrize(
    "source",
    [
        "first, helper, last = lambda x: x, lambda x: x + 1, lambda x: x + 2",
        "helper = (lambda y: lambda x: x + y)(1)",
        "def outer(f=lambda x: x + 1): return f\nhelper = outer()",
        "class S:\n    __a = 1\n    def get(self, x):\n        __b = self.__a\n        return x + __b\nS.__a = 5\nhelper = S().get",
        "same = lambda f: f\n@(\n    same\n)\ndef helper(x):\n    return x + 1",
        "from __future__ import annotations\ndef helper(x: Missing) -> Missing:\n    y: Missing = 1\n    return x + y",
        "try:\n    import math as m\nfinally:\n    def helper(x):\n        return m.floor(x + 1.5) + np.abs(0)",
        "\fdef helper(x):\n    # one\ftwo\n\f\n    return x + 1",
        "if True:\n\f    def helper(x):\n        return x + 1",
    ],
)
def test_definitions_in_unusual_places(device, imported, source):
    module, _ = imported(f"{source}\nimport numpy as np\n")
    assert result_of(calling(module.helper)) == 3


def test_a_very_deep_expression_in_a_closure():
    text = f"def make(y):\n    def helper(x):\n        return {' + '.join(['y'] * 1500)}\n    return helper"
    assert source_of(define(text)["make"](1)).first_line == 2


def test_assertions_that_pytest_has_rewritten(device):
    limit = 3

    @lp.kernel
    def put(out, value):
        assert abs(value) < limit and np.abs(value) < limit, "too large"
        out[0] = value

    assert result_of(put, 2) == 2
    with pytest.raises(AssertionError, match="too large"):
        result_of(put, 3)


def doubled(function):
    @functools.wraps(function)
    def wrapper(x):
        return 2 * function(x)

    return wrapper


@pytest.mark.parametrize("inner", [lambda f: f, lp.device_func, lp.device_func((lp.int64,)), lp.jit, lp.vectorize])
@pytest.mark.parametrize("outer", [lambda f: f, lp.device_func, lp.vectorize])
def test_a_wrapping_decorator_takes_effect(device, outer, inner):
    assert result_of(calling(outer(doubled(inner(lambda x: x + 1))))) == 6


def test_a_launch_binds_keywords_to_the_wrapper(device):
    def put(out, a, b):
        out[0] = a - b

    @lp.kernel
    @functools.wraps(put)
    def swapped(out, b, a):
        put(out, a, b)

    out = np.zeros(1, int)
    swapped.forall(1)(out, a=5, b=3)
    assert out[0] == 2


def test_a_wrapper_of_a_dpjit_function_takes_effect():
    inner = lp.dpjit(lambda x: x + 1)
    assert (inner(2), lp.dpjit(doubled(inner))(2)) == (3, 6)


def test_a_wrapper_that_is_not_a_function_is_refused():
    with pytest.raises(TypeError, match="only a function written in Python"):
        lp.device_func(functools.cache(lp.device_func(lambda x: x)))


def test_replaced_defaults_take_effect(device):
    def helper(x, a=10, *, b=100):
        return x + a + b

    put, host = calling(helper), lp.dpjit(helper)
    for change in (
        lambda: None,
        lambda: setattr(helper, "__defaults__", (20,)),
        lambda: setattr(helper, "__defaults__", (7, 8, 30)),
        lambda: helper.__kwdefaults__.update(b=200),
        lambda: setattr(helper, "__kwdefaults__", {"b": 300}),
    ):
        change()
        assert result_of(put) == host(2) == helper(2)
    helper.__kwdefaults__ = None
    with pytest.raises(lp.CompileError, match="`b`"):
        result_of(put)
    helper.__kwdefaults__ = {"b": 400}
    assert result_of(put) == helper(2)


def test_replaced_code_takes_effect(device):
    def helper(x):
        return x + 1

    users = calling(helper), lp.dpjit(helper), lp.vectorize(helper), lp.vectorize("int64(int64)")(helper)
    for expected in (3, 7):
        assert [result_of(users[0]), *(user(2) for user in users[1:])] == [expected] * 4
        helper.__code__ = (lambda x: x + 5).__code__


@pytest.mark.parametrize("on", ["cpu", "sim"])
def test_cells_with_odd_separators_magics_and_transformers(tmp_path, on):
    define_and_show = "@kernel\ndef put(out):\n    out[0] = 1{}\n    out[0] += math.floor({}.5)\nshow(put)"
    separators = [f"  # one{separator}out[0] = 50" for separator in "\v\f\x1c\x85\u2028\u2029"]
    magics = ["%%time", "%%timeit -n1 -r1", "%%prun -q", "%%capture --no-stdout", "%%time\n\n%%prun -q", "%%simulate"]
    cells = [define_and_show.format(comment, n) for n, comment in enumerate(separators)]
    cells += [f"{magic}\n{define_and_show.format(separators[-1], n)}" for n, magic in enumerate(magics, len(cells))]
    result = run_cells(
        tmp_path,
        "import ast, math\ndef show(k):\n    out = np.zeros(1, int); k.forall(1)(out); print('\\ngot', out[0])",
        *cells,
        "%time show(kernel(lambda out: out.fill(13)))",
        "%%time\ndef later(out):\n    out[0] = 14",
        "show(kernel(later))",
        """
        class Fifteen(ast.NodeTransformer):
            def visit_Constant(self, node):
                return ast.Constant(15) if node.value == 99 else node
        get_ipython().ast_transformers.append(Fifteen())
        """,
        "@kernel\ndef put(out):\n    out[0] = 99\nshow(put)",
        "%%time\n\n@kernel\ndef bad(out):\n    out[5] = 1\nshow(bad)",
        LAPILLI_DEVICE=on,
    )
    got = [line for line in result.stdout.splitlines() if line.startswith("got")]
    assert got == [f"got {n}" for n in range(1, 16)], result.stderr
    assert "Cell In[19], line 5, in bad" in result.stderr


MODULE = """
import lapilli as lp
{padding}
def plain(x):
    if x: return x + {n}
    else: pass
    return 0
@lp.device_func
def helper(x):
    return x + {n}
@lp.kernel
def put(out):
    out[0] = {n}
@lp.vectorize
def ufunc(x):
    return x + {n}
@lp.vectorize("int64(int64)")
def typed(x):
    return x + {n}
@lp.dpjit
def host(x):
    for i in lp.prange(1):
        x[i] = {n}
@lp.kernel
def grows(item, out{more}):
    out[0] = {n}
"""


@pytest.mark.parametrize("on", ["cpu", "sim"])
def test_autoreload_reaches_everything_that_was_imported(tmp_path, on):
    def save(text, time):
        return f"Path('mine.py').write_text({text!r}); os.utime('mine.py', ({time}, {time}))"

    first, third = MODULE.format(n=1, padding="", more=""), MODULE.format(n=2, padding="\n\n", more=", unused")
    # When only plain functions change, IPython patches them and does not run the module again.
    second = first.replace("if x: return x + 1", "if x: return added(x)") + "def added(x):\n    return x + 3\n"
    result = run_cells(
        tmp_path,
        "import os\nfrom pathlib import Path\n%load_ext autoreload\n%autoreload 2",
        save(first, 1000),
        """
        from mine import *
        kept = [grows]
        callers = [kernel(lambda out, f=f: out.fill(f(1) - 1)) for f in (plain, helper, ufunc, typed)]
        def show(*more):
            out = np.zeros((7, 1), int)
            for k, row in zip([*callers, put], out):
                k.forall(1)(row)
            host(out[5])
            call_kernel(grows, Range(1), out[6], *more)
            print(*out[:, 0], ufunc(0), typed(0))
        """,
        "show()",
        save(second, 2000),
        "show()",
        save(third, 3000),
        "show(0)",
        "call_kernel(kept[0], Range(1), np.zeros(1), 0)",
        LAPILLI_DEVICE=on,
    )
    assert result.stdout.splitlines() == ["1 " * 8 + "1", "3" + " 1" * 8, "2 " * 8 + "2"], result.stderr
    assert "a reload has changed the parameters or signatures of `grows`" in result.stderr
