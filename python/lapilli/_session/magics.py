"""The magics."""

import ast
import difflib
import functools
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand
from IPython.display import display

from .. import _native
from .._display import Display
from .._jit.compile_log import clear_cache
from .._jit.devices import describe_devices, select_device
from .._language.errors import CompileError
from .._tools import explore, export, passes, stages, subjects, usage
from .._tools.check import check
from .._tools.profile import profile
from .._tools.trace import trace_item
from .cell_end import CellEnd
from .timing import adapt_timing_magics

if TYPE_CHECKING:
    from .rust import RustCells

_WORD = r"""("[^"]*"|'[^']*'|[^\s()"']+)"""
_OPTION = re.compile(rf"(?:^|\s)(-o\s+{_WORD}|--[a-z][-\w]*|-[a-z](?=\s+\w|$))(?=\s|$)")
_LAST_WORD = re.compile(rf"(.*\S)\s+{_WORD}")


def install(shell: Any) -> None:
    """For a shell that is not one of ours."""
    if "LapilliMagics" not in shell.magics_manager.registry:
        CellEnd(shell)
        register(shell)


def register(shell: Any) -> None:
    shell.register_magics(LapilliMagics)
    adapt_timing_magics(shell)


@contextmanager
def _as_usage_errors() -> Iterator[None]:
    """A mistake in a magic's arguments gets one line, with no traceback."""
    __tracebackhide__ = True
    try:
        yield
    except (CompileError, UsageError):
        raise
    except Exception as error:
        is_ours = isinstance(error, subjects.NothingToShow)
        raise UsageError(str(error) if is_ours else f"{type(error).__name__}: {error}") from None


def _switches(magic: str, line: str, *allowed: str) -> list[bool]:
    """Which of these options a line has. It may have nothing else."""
    for word in line.partition("#")[0].split():
        if word not in allowed:
            raise UsageError(f"`{magic}` has no `{word}`: see `{magic} --help`")
    return [option in line.partition("#")[0].split() for option in allowed]


def _path(word: str) -> Path:
    return Path(word.strip("\"'")).expanduser()


def _showing(method: Callable[..., Any]) -> Any:
    """Gives a magic `--help`, and shows the `Display` that it returns."""

    @no_var_expand
    @functools.wraps(method)
    def magic(self: Any, line: str, *cell: str) -> Any:
        __tracebackhide__ = True
        if line.strip() in ("--help", "-h"):
            return print(inspect.getdoc(method))
        if cell:
            result = method(self, line.strip(), *cell)
        else:
            with _as_usage_errors():
                result = method(self, line.strip())
        return display(result) if isinstance(result, Display) else result

    return magic


@dataclass
class _Request:
    subject: Any
    compiled: _native.Compiled
    is_raw: bool
    is_diff: bool
    path: Path | None
    word: str | None
    """What follows the kernel."""

    def shown(self, listing: Display) -> Display | None:
        if self.path is None:
            return listing
        if self.path.suffix == ".spv":
            self.path.write_bytes(self.compiled.spirv_binary())
        else:
            content = listing._repr_mimebundle_()["text/html"] if self.path.suffix == ".html" else f"{listing}\n"
            self.path.write_text(content, encoding="utf-8")
        print(f"Saved {self.path}")
        return None


@magics_class
class LapilliMagics(Magics):
    shell: Any
    _rust: "RustCells | None" = None

    @line_magic
    @_showing
    def devices(self, line: str) -> Display:
        """%devices

        Lists the devices, with their features and limits. The selected one is marked.
        """
        _switches("%devices", line)
        return Display(
            [[(text, "" if text.startswith("   ") else "heading")] for text in describe_devices().splitlines()]
        )

    @line_magic
    @_showing
    def device(self, line: str) -> None:
        """%device NAME

        Selects the device for new arrays: an index, part of a name, `gpu`, `cpu` or `sim`.
        """
        print(select_device(line or None))

    @line_magic
    @_showing
    def types(self, line: str) -> Display | None:
        """%types [-o FILE] K | K(args)

        Shows the source with each variable's type, and notes on what is slow.
        K is the kernel's last launch, and K(args) is compiled but not launched.
        """
        request = self._parse("types", line)
        return request.shown(stages.types(request.compiled))

    @line_magic
    @_showing
    def ir(self, line: str) -> Display | None:
        """%ir [--raw] [--diff] [-o FILE] K | K(args)

        Shows the LLVM IR of a kernel or a device function, under the lines that it came from.
        K is the kernel's last launch, and K(args) is compiled but not launched.
        --raw shows it before optimisation, and --diff against the previous definition's.
        """
        request = self._parse("ir", line, "--raw", "--diff")
        return request.shown(stages.llvm_ir(request.subject, request.compiled, request.is_raw, request.is_diff))

    @line_magic
    @_showing
    def passes(self, line: str) -> Display | None:
        """%passes [-o FILE] K | K(args) [NAME]

        Lists the passes from the typed kernel to its code, with the time of each and what it changed. Then it says where
        an optimisation did not apply and why, and which variants tuning tried. With a NAME, shows that pass's diff.
        K is the kernel's last launch, and K(args) is compiled but not launched.
        """
        request = self._parse("passes", line, takes_word=True)
        return request.shown(passes.passes(request.compiled, request.word))

    @line_magic
    @_showing
    def asm(self, line: str) -> Display | None:
        """%asm [-o FILE] K | K(args)

        Shows the machine code, on the CPU and where a driver offers it. Elsewhere, shows the driver's statistics.
        K is the kernel's last launch, and K(args) is compiled but not launched.
        """
        request = self._parse("asm", line)
        return request.shown(stages.assembly(request.compiled))

    @line_magic
    @_showing
    def export(self, line: str) -> None:
        """%export K | K(args) FOLDER

        Writes the kernel's SPIR-V, a description of its arguments, and a Cargo project that runs it without Lapilli.
        """
        request = self._parse("export", line, takes_word=True)
        if request.word is None or request.path:
            raise UsageError("write `%export K FOLDER`")
        folder = export.export(request.subject, request.compiled, _path(request.word))
        print(f"Exported to {folder}. Its README.md says how to run it.")

    @line_magic
    @_showing
    def spirv(self, line: str) -> Display | None:
        """%spirv [--diff] [-o FILE] K | K(args)

        Shows the SPIR-V assembly, under the lines that it came from. A FILE that ends in .spv gets the binary.
        K is the kernel's last launch, and K(args) is compiled but not launched.
        """
        request = self._parse("spirv", line, "--diff")
        if request.path and request.path.suffix == ".spv" and request.compiled.is_native:
            print(stages.NOT_WHAT_RAN)
        return request.shown(stages.spirv(request.subject, request.compiled, request.is_diff))

    @line_magic
    @_showing
    def explore(self, line: str) -> Display | None:
        """%explore [-o FILE] K | K(args)

        Shows the source, the LLVM IR and the SPIR-V side by side. Pointing at a line lights its counterparts.
        A FILE that ends in .html gets the page.
        """
        request = self._parse("explore", line)
        return request.shown(explore.explore(request.compiled))

    @line_magic
    @_showing
    def cache(self, line: str) -> Display | None:
        """%cache [clear]

        Lists what has been compiled, with its hits, the time of each stage and why it was last rebuilt.
        `clear` empties the cache, in memory and on disk.
        """
        if line not in ("", "clear"):
            raise UsageError("write `%cache` or `%cache clear`")
        if line:
            clear_cache()
        return usage.cache_info()

    @line_magic
    @_showing
    def buffers(self, line: str) -> Display:
        """%buffers

        Lists the session's arrays by name, with their size, kind and device, and the memory that is pooled.
        """
        _switches("%buffers", line)
        return usage.buffers(self.shell.user_ns)

    @cell_magic
    @_showing
    def profile(self, line: str, cell: str) -> Any:
        """%%profile [--lines]

        Shows the device's time for each launch and copy in the cell, apart from the time spent compiling, and the
        bytes and operations in a second against the device's measured peaks.
        --lines marks the source with what each line costs, and with what to try.
        """
        __tracebackhide__ = True
        with profile(*_switches("%%profile", line, "--lines")) as times:
            result = _run_here(self.shell, cell)
        display(times)
        return result

    @cell_magic
    @_showing
    def check(self, line: str, cell: str) -> Any:
        """%%check [--nan]

        Runs the cell's launches on the CPU, wherever their arrays are, and watches every access.
        A race, or a read of memory that nothing wrote, raises RaceError.
        With --nan, the first operation that makes a NaN or an infinity raises FloatingPointError.
        """
        __tracebackhide__ = True
        with check(*_switches("%%check", line, "--nan")):
            return _run_here(self.shell, cell)

    @cell_magic
    @_showing
    def trace(self, line: str, cell: str) -> Any:
        """%%trace ITEM

        Shows each line that one work-item runs in the cell's launches, with the values that it assigns.
        ITEM is its global id, such as 5, or one for each axis, such as 3, 4.
        """
        __tracebackhide__ = True
        with _as_usage_errors():
            trace = trace_item(self._evaluate(_expression(line, "write `%%trace 5`, or for two axes, `%%trace 3, 4`")))
        try:
            with trace:
                return _run_here(self.shell, cell)
        finally:
            display(trace)

    @cell_magic
    @_showing
    def simulate(self, line: str, cell: str) -> Any:
        """%%simulate

        Runs the cell's launches in CPython, where `breakpoint()` and `%debug` work inside a kernel.
        """
        __tracebackhide__ = True
        _switches("%%simulate", line)
        was_simulating = _native.set_simulating(True)
        try:
            return _run_here(self.shell, cell)
        finally:
            _native.set_simulating(was_simulating)

    @cell_magic
    @_showing
    def rust(self, line: str, cell: str) -> Any:
        """%%rust [-i NAME ...] [-o NAME ...]

        Runs the cell as Rust. Each NAME is an array of the session, as an `ndarray` view: -i to read, and -o to write too.
        Variables, functions and `:dep` crates last from one Rust cell to the next.
        """
        from .rust import RustCells

        if self._rust is None or self._rust.process.poll() is not None:
            self._rust = RustCells()
        return self._rust.run(line, cell, self.shell.user_ns)

    def _evaluate(self, tree: ast.expr) -> Any:
        try:
            return self.shell.ev(ast.unparse(tree))
        except NameError as error:
            near = difflib.get_close_matches(
                error.name or "", [name for name in self.shell.user_ns if name[0] != "_"], 1
            )
            raise UsageError(f"{error}{''.join(f'. Did you mean `{name}`?' for name in near)}") from None

    def _parse(self, magic: str, line: str, *switches: str, takes_word: bool = False) -> _Request:
        options = _OPTION.findall(line)
        for option, file in options:
            if not file and option not in switches:
                raise UsageError(f"`%{magic}` has no `{option}`: see `%{magic} --help`")
        text, word = _OPTION.sub("", line).strip(), None
        if takes_word and (split := _LAST_WORD.fullmatch(text)):
            text, word = split.groups()
        tree = _expression(text, f"write `%{magic} K` after launching the kernel K, or `%{magic} K(Range(n), ...)`")
        args = ()
        if isinstance(tree, ast.Call):
            if tree.keywords:
                raise UsageError(f"`%{magic}` takes a kernel's arguments by position")
            args, tree = self._evaluate(ast.Tuple(tree.args, ast.Load())), tree.func
        subject, path = self._evaluate(tree), next((_path(name) for _, name in options if name), None)
        compiled = subjects.compiled_for(subject, args)
        return _Request(subject, compiled, ("--raw", "") in options, ("--diff", "") in options, path, word)


def _expression(text: str, advice: str) -> ast.expr:
    try:
        return ast.parse(text, mode="eval").body
    except SyntaxError:
        raise UsageError(advice) from None


def _run_here(shell: Any, cell: str) -> Any:
    """Runs the body of a cell magic at its own line numbers, and gives the value of a last expression."""
    __tracebackhide__ = True
    # IPython drops the blank lines at the start.
    blank = cell[: len(cell) - len(cell.lstrip())].count("\n")
    source = "\n" * (getattr(shell, "lines_above_cell", 0) + 1 + blank) + shell.transform_cell(cell)
    filename = shell.compile.cache(source, shell.execution_count - 1)
    tree = shell.compile.ast_parse(source, filename)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(shell.compile(tree, filename, "exec"), shell.user_global_ns, shell.user_ns)
    return last and eval(
        shell.compile(ast.Expression(last.value), filename, "eval"), shell.user_global_ns, shell.user_ns
    )
