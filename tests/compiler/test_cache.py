"""What a launch uses is never stale, and only what has changed is compiled."""

import linecache
import os
import random
import stat
import subprocess
import sys
import types

import numpy as np
import pytest

import lapilli as lp
from support import define, run_script, script_file


def result(kernel, dtype=np.int64):
    out = lp.zeros(1, dtype)
    kernel.forall(1)(out)
    return out[0]


class Counted:
    """Counts the variants that go through LLVM in a block."""

    def __enter__(self):
        self.compiled = -lp.compile_stats().compiled
        return self

    def __exit__(self, *_):
        self.compiled += lp.compile_stats().compiled


class Cells:
    """One namespace, as in a notebook."""

    def __init__(self):
        self.names = define("")
        self.count = 0

    def run(self, source):
        self.count += 1
        name = f"<cell {id(self)} {self.count}>"
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
        exec(compile(source, name, "exec"), self.names)


class Graph:
    """Kernels over helpers over constants. Each name's definition is a list of the terms that it mixes."""

    def __init__(self, seed):
        self.random, self.cells = random.Random(seed), Cells()
        self.order = [f"C{n}" for n in range(3)] + [f"helper{n}" for n in range(4)] + [f"k{seed}_{n}" for n in range(3)]
        self.kernels = self.order[-3:]
        self.terms, self.history = {}, []
        for name in self.order:
            self.edit(name)

    def edit(self, name):
        salt = self.random.randrange(2**20, 2**30)
        earlier = [other for other in self.order[: self.order.index(name)] if other not in self.kernels]
        self.history += [(name, self.terms[name])] if name in self.terms else []
        self.write(name, (salt,) if name[0] == "C" else (salt, *self.random.sample(earlier, 2)))

    def write(self, name, terms):
        self.terms[name] = salt, *used = terms
        padding = "\n" * self.random.randrange(3) + f"# {self.random.random()}\n"
        # As a tuple's length, a constant stays static however often it changes.
        value = " ^ ".join(
            [f"x * {salt}", *(f"x * {u}[0]" if u[0] == "C" else f"{u}(x + {n})" for n, u in enumerate(used))]
        )
        if name[0] == "C":
            self.cells.run(f"{name} = ({salt},)")
        elif name in self.kernels:
            self.cells.run(
                f"{padding}@lp.kernel\ndef {name}(out):\n    x = lp.global_id(0)\n    {padding}    out[x] = {value}\n"
            )
        else:
            decorator = self.random.choice(["", "@lp.device_func\n"])
            self.cells.run(f"{padding}{decorator}def {name}(x):\n    {padding}    return {value}\n")

    def meaning(self, name):
        salt, *used = self.terms[name]
        return (name, salt, *map(self.meaning, used))

    def change_something(self):
        name, roll = self.random.choice(self.order), self.random.random()
        if roll < 0.5 or not self.history:
            self.edit(name)
        elif roll < 0.75:
            self.write(*self.history.pop())
        else:
            self.write(name, self.terms[name])


@pytest.mark.parametrize("seed", range(3))
def test_random_edits_recompile_exactly_the_kernels_whose_meaning_is_new(compiled, seed):
    graph, seen = Graph(seed), set()
    for _ in range(25):
        for name in graph.kernels:
            kernel, got, expected = graph.cells.names[name], lp.zeros(5, np.int64), np.zeros(5, np.int64)
            with Counted() as counted:
                kernel.forall(5)(got)
            kernel.forall(5, device="sim")(expected)
            assert got.tolist() == expected.tolist()
            assert counted.compiled == (graph.meaning(name) not in seen), name
            seen.add(graph.meaning(name))
        graph.change_something()


def test_every_kind_of_captured_value_is_read_at_each_launch(device):
    module = types.ModuleType("settings")
    module.SCALE, table, box, offset = 1, np.array([10, 20]), types.SimpleNamespace(value=100), 1000

    @lp.kernel
    def total(out):
        out[0] = module.SCALE + table[1] + box.value + offset

    assert result(total) == 1121
    module.SCALE = 2
    assert result(total) == 1122
    table[1] = 30
    assert result(total) == 1132
    box.value = 200
    assert result(total) == 1232
    offset = 2000
    assert result(total) == 2232


def test_a_global_that_keeps_changing_stops_recompiling(compiled):
    names = define("@lp.kernel\ndef stepped(out):\n    out[0] = STEP * 2 + 0.5")
    with Counted() as counted:
        for step in range(-20, 20):
            names["STEP"] = step
            assert result(names["stepped"], np.float32) == step * 2 + 0.5
    assert counted.compiled == 3
    names["STEP"] = 0.25
    assert result(names["stepped"], np.float32) == 1


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("out[0] = np.ones(N).sum()", lambda n: n),
        ("out[0] = (1, 2.5, 3, 4.5, 5, 6.5, 7)[N] * 2", lambda n: (1, 2.5, 3, 4.5, 5, 6.5, 7)[n] * 2),
        ("out[0] = 7 if N > 0 else missing", lambda n: 7),
        ("out[0] = (np.float32(0.1) if N % 2 else np.float64(0.1)) == np.float64(0.1)", lambda n: n % 2 == 0),
    ],
)
def test_a_changing_global_that_is_static_stays_right(body, expected):
    names = define(f"@lp.kernel\ndef static(out):\n    {body}")
    for n in range(1, 7):
        names["N"] = n
        assert result(names["static"]) == expected(n)


def test_a_moved_kernel_compiles_nothing_and_reports_its_new_line(compiled):
    source = "@lp.kernel\ndef moved(out):\n{}    out[out[0] + 1] = 98765"
    with pytest.raises(IndexError, match="line 3, in moved"):
        result(define(source.format(""))["moved"])
    with Counted() as counted, pytest.raises(IndexError, match="line 6, in moved"):
        result(define("x = 1\n" + source.format("    # Why.\n\n"))["moved"])
    assert counted.compiled == 0


def test_the_cache_says_why_it_rebuilt():
    cells = Cells()

    def reason(source):
        cells.run(source)
        result(cells.names["why"])
        return str(lp.cache_info()).splitlines()[-2].split("  ")[-1]

    cells.run("TILE, table = 8, np.zeros(2)\ndef helper(x):\n    return x + table[0]")
    assert reason("@lp.kernel\ndef why(out):\n    out[0] = helper(TILE)") == "first use"
    assert reason("TILE = 16") == "TILE changed from 8 to 16"
    assert reason("def helper(x):\n    return x - table[0]") == "helper was edited"
    assert reason("table[0] = 1") == "table changed"
    assert reason("why = lp.kernel(fma=False)(why.py_func)") == "the options of why changed"
    lp.clear_cache()
    assert "why(" not in lp.cache_info() and "0 entries" in lp.cache_info()
    with Counted() as counted:
        assert result(cells.names["why"]) == 15
    assert counted.compiled == 1


SCRIPT = """
    import math

    @lp.kernel
    def wave(out):
        out[lp.global_id(0)] = math.sin(lp.global_id(0)) * 100

    out = lp.zeros(3, np.int32)
    wave.forall(3)(out)
    print(out, lp.compile_stats().compiled, lp.compile_stats().disk_hits)
"""
COLD, WARM = "[ 0 84 90] 1 0\n", "[ 0 84 90] 0 1\n"


@pytest.fixture
def run(tmp_path):
    def run(folder=tmp_path / "cache", **environment):
        done = run_script(tmp_path, SCRIPT, LAPILLI_CACHE_DIR=str(folder), **environment)
        assert done.returncode == 0 and not done.stderr, done.stderr
        return done.stdout

    return run


def test_a_second_process_compiles_nothing_and_the_cache_is_private(compiled, run, tmp_path):
    assert (run(), run()) == (COLD, WARM)
    for path in (tmp_path / "cache", *(tmp_path / "cache").iterdir()):
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def test_a_damaged_or_foreign_entry_costs_a_recompile(run, tmp_path):
    run()
    entries = sorted((tmp_path / "cache").iterdir())
    damages = [
        lambda index, contents: contents[index][:-4],
        lambda index, contents: contents[index][:-1] + bytes([contents[index][-1] ^ 1]),
        lambda index, contents: b"",
        lambda index, contents: contents[index - 1],
    ]
    for damage in damages:
        contents = [entry.read_bytes() for entry in entries]
        for index, entry in enumerate(entries):
            entry.write_bytes(damage(index, contents))
        assert run() == COLD
    for entry in entries:
        entry.chmod(0o666)
    assert (run(), run()) == (COLD, WARM)


def test_a_folder_that_cannot_be_written_costs_a_recompile(run, tmp_path):
    (tmp_path / "file").touch()
    assert run(tmp_path / "file" / "cache") == COLD


def test_a_full_disk_leaves_no_part_of_an_entry(tmp_path):
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))\nif True:"
    done = run_script(
        tmp_path,
        limit + SCRIPT,
        LAPILLI_CACHE_DIR=str(tmp_path / "cache"),
        LAPILLI_VALIDATE="",
        MESA_SHADER_CACHE_DISABLE="true",
    )
    assert done.stdout == COLD, done.stderr
    assert not list((tmp_path / "cache").iterdir())


def test_the_cache_stays_within_its_bound_and_keeps_other_files(run, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "notes.txt").write_text("mine")

    def stored():
        return sum(entry.stat().st_size for entry in (tmp_path / "cache").glob("*.lapilli"))

    assert run() == COLD
    bound = stored() * 3 // 4
    for entry in (tmp_path / "cache").glob("*.lapilli"):
        entry.unlink()
    assert run(LAPILLI_CACHE_BYTES=str(bound)) == COLD
    assert 0 < stored() <= bound
    assert (tmp_path / "cache" / "notes.txt").read_text() == "mine"


def test_processes_share_a_cache(compiled, run, tmp_path):
    command, environment = (
        [sys.executable, script_file(tmp_path, SCRIPT)],
        os.environ | {"LAPILLI_CACHE_DIR": str(tmp_path / "cache")},
    )
    racers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) for _ in range(4)]
    assert all(racer.communicate(timeout=120)[0] in (COLD, WARM) for racer in racers)
    assert run() == WARM


HELPERS = """
import enum, types
GAIN, LIMIT, settings, TABLE = 2, 50, types.SimpleNamespace(shift=1), np.arange(4)
Mode, Problem = enum.Enum("Mode", "UP DOWN"), ValueError
mode = Mode.UP

def scaled(x):
    return x * GAIN + settings.shift + 2**70 // 2**69

def signed(x):
    if x > LIMIT:
        raise Problem("too large")
    return x if mode is Mode.UP else -x

def looked_up(x):
    return TABLE[x % 4]

def put(out, x):
    out[0] = x

@lp.kernel
def chain(out, x):
    put(out, signed(scaled(x)) + looked_up(x))
"""


def test_an_edit_retypes_only_the_helpers_that_it_touches(compiled):
    module, out = define(HELPERS), np.zeros(1, int)

    def launched():
        module["chain"].forall(1)(out, 3)
        lp.synchronize()
        return out[0], module["chain"]._last_run.reused_helpers

    assert launched()[0] == 12
    module["looked_up"] = define("def looked_up(x):\n    return 100")["looked_up"]
    assert launched()[0] == 109
    module["GAIN"] = 3
    assert launched() == (112, 3)
    module["settings"].shift = 5
    assert launched() == (116, 3)
    module["mode"] = module["Mode"].DOWN
    assert launched()[0] == 84
    module["LIMIT"], module["Problem"] = 0, KeyError
    with pytest.raises(KeyError):
        launched()
    module["Problem"] = OverflowError
    with pytest.raises(OverflowError, match=r"(?s)too large.*line 11, in signed"):
        launched()
