"""The magics, and the wait for launches at the end of each cell."""

import ast
import re
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand

from .. import _native
from .._devices import describe_devices, select_device
from .._kernel import Kernel
from .._launch import prepare
from .._native import Compiled, Grid, NdRange, Range

_OPTION = re.compile(r"""(?:^|\s)(--raw|-o\s+("[^"]*"|'[^']*'|\S+))(?=\s|$)""")
_EXAMPLE_SIZE = 256


def install(shell: Any) -> None:
    shell.register_magics(LapilliMagics)
    shell.events.register("post_run_cell", lambda result: _finish_cell(shell, result))


def _finish_cell(shell: Any, result: Any) -> None:
    """Waits for the cell's launches, and makes their fault the cell's own."""
    try:
        if result and isinstance(result.error_in_exec, KeyboardInterrupt):
            _native.interrupt()
        _native.synchronize()
    except (Exception, KeyboardInterrupt) as error:
        shell.showtraceback((type(error), error, None), exception_only=True)
        if result and result.success:
            result.error_in_exec = error
        shell.last_execution_succeeded = False


@magics_class
class LapilliMagics(Magics):
    shell: Any

    @line_magic
    def devices(self, line: str) -> None:
        """Lists the devices, with their features and limits. The selected one is marked."""
        print(describe_devices())

    @line_magic
    def device(self, line: str) -> None:
        """`%device NAME` selects the device for new arrays: an index, part of a name, or `sim`."""
        print(select_device(line.strip() or None))

    @no_var_expand
    @line_magic
    def ir(self, line: str) -> None:
        """`%ir K` shows the LLVM IR of a kernel's last launch, and `%ir K(args)` that for other arguments.

        `--raw` shows it before optimisation, and `-o FILE` saves it.
        """
        compiled, is_raw, path = self._parse("ir", line)
        text = compiled.llvm_ir(not is_raw)
        if path:
            path.write_text(text, encoding="utf-8")
        print(f"Saved {path}" if path else text)

    @no_var_expand
    @line_magic
    def spirv(self, line: str) -> None:
        """`%spirv K` shows the SPIR-V of a kernel's last launch, and `%spirv K(args)` that for other arguments.

        `-o FILE` saves it, as a binary module if the name ends in `.spv`.
        """
        compiled, _, path = self._parse("spirv", line)
        if path:
            path.write_bytes(compiled.spirv_binary() if path.suffix == ".spv" else compiled.spirv_text().encode())
        print(f"Saved {path}" if path else compiled.spirv_text())

    @cell_magic
    def simulate(self, line: str, cell: str) -> Any:
        """Runs the cell's launches in CPython, where `breakpoint()` and `%debug` work inside a kernel."""
        was_simulating = _native.set_simulating(True)
        try:
            return _run_here(self.shell, cell)
        finally:
            _native.set_simulating(was_simulating)

    def _parse(self, magic: str, line: str) -> tuple[Compiled, bool, Path | None]:
        options = _OPTION.findall(line)
        path = next((Path(name.strip("\"'")).expanduser() for _, name in options if name), None)
        return self._compiled(magic, _OPTION.sub("", line).strip()), ("--raw", "") in options, path

    def _compiled(self, magic: str, text: str) -> Compiled:
        usage = f"write `%{magic} K` after launching the kernel K, or `%{magic} K(Range(n), ...)` with its arguments"
        try:
            tree = ast.parse(text, mode="eval").body
        except SyntaxError:
            raise UsageError(usage) from None
        subject = self.shell.ev(ast.unparse(tree.func if isinstance(tree, ast.Call) else tree))
        kernel = subject.kernel if isinstance(subject, _native.Launcher) else subject
        if not isinstance(kernel, Kernel):
            raise UsageError(f"`{text}` is not a kernel: {usage}")
        if not isinstance(tree, ast.Call):
            if kernel._last_run is None:
                raise UsageError(f"`{text}` has not been launched on a device: {usage}")
            return kernel._last_run
        args = self.shell.ev(ast.unparse(ast.Tuple(tree.args, ast.Load())))
        if isinstance(subject, _native.Launcher):
            return prepare(kernel, subject.grid, args)
        if args and isinstance(args[0], Range | NdRange):
            return prepare(kernel, Grid(args[0]), args[1:])
        return prepare(kernel, kernel._last_run.grid if kernel._last_run else _likely_grid(kernel, args), args)


def _likely_grid(kernel: Kernel, args: tuple[Any, ...]) -> Grid:
    """A launch over the last array, for a kernel that has not shown how it is launched."""
    code = kernel.py_func.__code__
    shapes = [arg.shape for arg in args if getattr(arg, "ndim", 0)]
    shape = shapes[-1][:3] if shapes else (_EXAMPLE_SIZE,)
    if code.co_argcount == len(args):
        return kernel.forall(shape[::-1]).grid
    has_groups = any(name.startswith(("get_global", "get_local", "get_group")) for name in code.co_names)
    return Grid(NdRange(shape, (1,) * len(shape)) if has_groups else Range(*shape))


def _run_here(shell: Any, cell: str) -> Any:
    """Runs the body of a cell magic at its own line numbers, and gives the value of a last expression."""
    source = "\n" + shell.transform_cell(cell)
    filename = shell.compile.cache(source, shell.execution_count - 1)
    tree = shell.compile.ast_parse(source, filename)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(shell.compile(tree, filename, "exec"), shell.user_global_ns, shell.user_ns)
    return last and eval(
        shell.compile(ast.Expression(last.value), filename, "eval"), shell.user_global_ns, shell.user_ns
    )
