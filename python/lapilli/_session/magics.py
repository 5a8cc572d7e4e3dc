"""The magics."""

import ast
import functools
import inspect
import re
import timeit
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand
from IPython.core.magics import execution
from IPython.display import display
from IPython.utils import timing

from .. import _native
from .._display import Display
from .._jit.compile_log import clear_cache
from .._jit.devices import describe_devices, select_device
from .._tools import explore, stages, usage
from .._tools.check import check
from .._tools.warm_up import until_tuned
from .cell_end import CellEnd

if TYPE_CHECKING:
    from .rust import RustCells

_OPTION = re.compile(r"""(?:^|\s)(--raw|--diff|-o\s+("[^"]*"|'[^']*'|\S+))(?=\s|$)""")


def install(shell: Any) -> None:
    """For a shell that is not one of ours."""
    if "LapilliMagics" not in shell.magics_manager.registry:
        CellEnd(shell)
        register(shell)


def register(shell: Any) -> None:
    shell.register_magics(LapilliMagics)
    shell.register_magic_function(_adapted(shell.find_line_magic("time"), _waiting_time), "line_cell", "time")
    shell.register_magic_function(_adapted(shell.find_line_magic("timeit"), _waiting_timeit), "line_cell", "timeit")


@contextmanager
def _replaced(holder: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(holder, name)
    setattr(holder, name, value)
    try:
        yield
    finally:
        setattr(holder, name, original)


def _waiting_clock(holder: Any, name: str) -> AbstractContextManager[None]:
    """Makes a clock wait for the device. Launches still queue between two readings."""
    clock = getattr(holder, name)

    def after_launches() -> Any:
        _native.synchronize()
        return clock()

    _native.synchronize()
    return _replaced(holder, name, after_launches)


class _TuningTimer(execution.Timer):
    """Lets tuning end before it measures, unless the user has said with `-n` how often the statement is to run."""

    _activity: int | None = None

    def timeit(self, number: int = 1) -> Any:
        __tracebackhide__ = True
        self._activity = _native.tuning_activity()
        return super().timeit(number)

    def repeat(self, repeat: int = 1, number: int = 1) -> list[float]:
        __tracebackhide__ = True
        # Without `-n`, IPython has timed the statement by now, to choose the number.
        if self._activity is not None:
            until_tuned(lambda: self.timeit(number), self._activity)
        return super().repeat(repeat, number)


def _waiting_time() -> AbstractContextManager[None]:
    return _waiting_clock(timing, "clock2")


@contextmanager
def _waiting_timeit() -> Iterator[None]:
    with _waiting_clock(timeit, "default_timer"), _replaced(execution, "Timer", _TuningTimer):
        yield


def _adapted(magic: Any, context: Callable[[], AbstractContextManager[None]]) -> Any:
    """One of IPython's own magics, run in a context."""

    @functools.wraps(magic)
    def adapted(*args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        with context():
            return magic(*args, **keywords)

    return adapted


def _showing(method: Callable[..., Any]) -> Any:
    """Gives a magic `--help`, and shows the `Display` that it returns."""

    @no_var_expand
    @functools.wraps(method)
    def magic(self: Any, line: str, *cell: str) -> Any:
        __tracebackhide__ = True
        if line.strip() in ("--help", "-h"):
            return print(inspect.getdoc(method))
        try:
            result = method(self, line.strip(), *cell)
        except stages.NothingToShow as problem:
            raise UsageError(str(problem)) from None
        return display(result) if isinstance(result, Display) else result

    return magic


@dataclass
class _Request:
    subject: Any
    compiled: _native.Compiled
    is_raw: bool
    is_diff: bool
    path: Path | None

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
        """%passes [-o FILE] K | K(args)

        Shows Lapilli's own IR as it was typed, and after each pass that changed it, with what each assumes of a launch.
        K is the kernel's last launch, and K(args) is compiled but not launched.
        """
        request = self._parse("passes", line)
        return request.shown(stages.passes(request.compiled))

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
        return usage.buffers(self.shell.user_ns)

    @cell_magic
    @_showing
    def profile(self, line: str, cell: str) -> Any:
        """%%profile

        Shows the device's time for each launch and copy in the cell, apart from the time spent compiling.
        """
        __tracebackhide__ = True
        with usage.profile() as times:
            result = _run_here(self.shell, cell)
        display(times)
        return result

    @cell_magic
    @_showing
    def check(self, line: str, cell: str) -> Any:
        """%%check

        Runs the cell's launches on the CPU, wherever their arrays are, and watches every access.
        A race, or a read of shared or private memory that nothing wrote, raises RaceError.
        """
        __tracebackhide__ = True
        with check():
            return _run_here(self.shell, cell)

    @cell_magic
    @_showing
    def simulate(self, line: str, cell: str) -> Any:
        """%%simulate

        Runs the cell's launches in CPython, where `breakpoint()` and `%debug` work inside a kernel.
        """
        __tracebackhide__ = True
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

    def _parse(self, magic: str, line: str, *switches: str) -> _Request:
        options = _OPTION.findall(line)
        for option, file in options:
            if not file and option not in switches:
                raise UsageError(f"`%{magic}` has no `{option}`: see `%{magic} --help`")
        try:
            tree = ast.parse(_OPTION.sub("", line).strip(), mode="eval").body
        except SyntaxError:
            raise UsageError(
                f"write `%{magic} K` after launching the kernel K, or `%{magic} K(Range(n), ...)`"
            ) from None
        subject = self.shell.ev(ast.unparse(tree.func if isinstance(tree, ast.Call) else tree))
        args = self.shell.ev(ast.unparse(ast.Tuple(tree.args, ast.Load()))) if isinstance(tree, ast.Call) else ()
        path = next((Path(name.strip("\"'")).expanduser() for _, name in options if name), None)
        return _Request(
            subject, stages.compiled_for(subject, args), ("--raw", "") in options, ("--diff", "") in options, path
        )


def _run_here(shell: Any, cell: str) -> Any:
    """Runs the body of a cell magic at its own line numbers, and gives the value of a last expression."""
    __tracebackhide__ = True
    source = "\n" * (getattr(shell, "lines_above_cell", 0) + 1) + shell.transform_cell(cell)
    filename = shell.compile.cache(source, shell.execution_count - 1)
    tree = shell.compile.ast_parse(source, filename)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(shell.compile(tree, filename, "exec"), shell.user_global_ns, shell.user_ns)
    return last and eval(
        shell.compile(ast.Expression(last.value), filename, "eval"), shell.user_global_ns, shell.user_ns
    )
