"""The `lapilli` command."""

import argparse
import importlib.util
import json
import os
import shutil
import signal
import sys
from pathlib import Path

from . import _native
from ._language.errors import DeviceError
from ._session import KERNEL_INFO, ignore_signal


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("lapilli", description="Write GPU kernels in Python. With no command, the REPL.")
    parser.add_argument("--version", action="version", version=f"lapilli {_native.__version__}")
    commands = parser.add_subparsers(dest="command")
    run = commands.add_parser("run", help="run a script or a notebook, magics included, up to its first error")
    run.add_argument("file", type=Path)
    run.add_argument("arguments", nargs=argparse.REMAINDER, help="for the script's sys.argv")
    commands.add_parser("lab", help="open the tour in JupyterLab, which gets any further arguments")
    commands.add_parser("devices", help="list the devices, with their features and limits")
    install = commands.add_parser("install", help="register the Jupyter kernel, for this user by default")
    install.add_argument("--sys-prefix", action="store_true", help="register it in this Python environment")
    kernel = commands.add_parser("kernel", help="run as a Jupyter kernel")
    kernel.add_argument("-f", dest="connection", type=Path, required=True, help="the connection file")
    return parser


def _install(in_environment: bool) -> Path:
    from jupyter_core.paths import jupyter_data_dir

    folder = Path(Path(sys.prefix, "share", "jupyter") if in_environment else jupyter_data_dir(), "kernels", "lapilli")
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-P", "-m", "lapilli", "kernel", "-f", "{connection_file}"]
    spec = {"argv": command, "display_name": "Lapilli", "language": "python"}
    for logo in Path(__file__).with_name("logo").iterdir():
        shutil.copyfile(logo, folder / logo.name)
    (folder / "kernel.json").write_text(json.dumps(spec, indent=2), encoding="utf-8")
    return folder


def _tour() -> Path:
    """The tour of the checkout that we are in or were installed from, or else a copy in the current folder."""
    for folder in (Path.cwd(), Path(sys.prefix).parent):
        if (tour := folder / "notebooks" / "tour.ipynb").is_file():
            return tour
    copy = Path("lapilli-tour.ipynb")
    if not copy.exists():
        shutil.copyfile(Path(__file__).with_name("tour.ipynb"), copy)
    return copy


def _lab(arguments: list[str]) -> int:
    if importlib.util.find_spec("jupyterlab") is None:
        print(
            f"lapilli: JupyterLab is not installed. Run `{sys.executable} -m pip install jupyterlab`.", file=sys.stderr
        )
        return 1
    _install(in_environment=False)
    has_path = any(not argument.startswith("-") and Path(argument).exists() for argument in arguments)
    as_root = ["--allow-root"] if os.geteuid() == 0 else []
    os.execv(
        sys.executable,
        [sys.executable, "-m", "jupyterlab", *as_root, *([] if has_path else [str(_tour())]), *arguments],
    )


def _run_kernel(connection_file: Path) -> int:
    """The sockets open before IPython is imported, so that clients connect meanwhile."""
    signal.signal(signal.SIGINT, ignore_signal)
    connection = connection_file.read_text(encoding="utf-8")
    server = _native.JupyterServer(connection, json.dumps(KERNEL_INFO), "JPY_PARENT_PID" in os.environ)
    from ._session.jupyter import serve

    return serve(server, connection_file)


def _run(options: argparse.Namespace, extra: list[str]) -> int:
    match options.command:
        case "lab":
            return _lab(extra)
        case "devices":
            from ._jit.devices import describe_devices

            print(describe_devices())
            return 0
        case "install":
            print(f"Registered the kernel `lapilli` in {_install(options.sys_prefix)}")
            return 0
        case "kernel":
            return _run_kernel(options.connection)
    from ._session.terminal import repl, run_file

    return run_file(options.file, options.arguments) if options.command == "run" else repl()


def main() -> int:
    parser = _parser()
    options, extra = parser.parse_known_args()
    # Jupyter's launchers may pass a kernel options that are meant for another.
    if extra and options.command not in ("lab", "kernel"):
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    try:
        return _run(options, extra)
    except (DeviceError, OSError) as error:
        print(f"lapilli: {error}", file=sys.stderr)
        return 1
