"""Writes a kernel out as SPIR-V, with a description of its arguments and a Cargo project that runs it."""

import json
import re
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from .._jit.devices import list_devices
from .._native import Compiled, Exported
from .subjects import NothingToShow, kernel_of

# For each kind of launch: its name in the runner, and the sizes that the command line takes.
_SIZES = {
    "Range": "SIZE",
    "NdRange": "GLOBAL_SIZE LOCAL_SIZE",
    "Groups": "GROUPS LOCAL_SIZE",
    "Forall": "SIZE",
    "Tiles": "GROUPS",
}
_MANIFEST = """[package]
name = "{crate}"
version = "0.1.0"
edition = "2024"

[lib]
name = "kernel"

[dependencies]
ash = "0.38"

[workspace]
"""
_README = """# {name}

This program runs the kernel `{name}` on a Vulkan device. It was compiled for {device}.

    cargo run --release -- {usage}

- A size has a number for each axis, joined by commas, in the same order as in Python.
- An array is an `.npy` file of the dtype and the number of axes in `{name}.json`. The result for `x.npy` is `x.out.npy`.
- A complex number is `RE,IM`, and a `LocalAccessor` is its shape.
- A fault is printed with its line, and the exit status is then 1.

To use the kernel from your own Rust, call `Gpu::open` and `launch` in `src/lib.rs`. Exporting again replaces every file
but `Cargo.toml` and `src/main.rs`.
"""
_KEPT = ("Cargo.toml", "src/main.rs")


def export(subject: Any, compiled: Compiled, folder: Path) -> Path:
    kernel = kernel_of(subject, compiled)
    vulkan = [device for device in list_devices() if device.uuid]
    device = next((device for device in vulkan if device.name == compiled.device_name), next(iter(vulkan), None))
    if device is None or device.index is None:
        raise NothingToShow("a kernel is exported for a Vulkan device, and there is none here: see `lapilli devices`")
    if (exported := compiled.exported(kernel, device.index)) is None:
        raise NothingToShow(f"`{kernel.__name__}` has left the cache: launch it again")
    name = re.sub(r"\W", "", kernel.__name__)
    description: dict[str, Any] = {"name": name, "launch": compiled.grid.kind, "axes": compiled.grid.ndim} | _described(
        exported
    )
    usage = " ".join([_SIZES[description["launch"]], *(own["name"] for own in description["arguments"])])
    files = {
        f"{name}.spv": exported.spirv,
        f"{name}.json": json.dumps(description, indent=1, ensure_ascii=False).encode(),
        "Cargo.toml": _MANIFEST.format(crate="run-" + re.sub(r"[^a-z\d]", "-", name.lower())).encode(),
        "README.md": _README.format(name=name, device=device.name, usage=usage).encode(),
        "src/generated.rs": _as_rust(description, usage).encode(),
    }
    files |= {f"src/{own.name}": own.read_bytes() for own in resources.files(__package__).joinpath("runner").iterdir()}
    is_ours = (folder / f"{name}.json").exists() and (folder / "src/generated.rs").exists()
    if taken := [path for path in files if not is_ours and (folder / path).exists()]:
        raise FileExistsError(f"{folder / taken[0]} is not from an export of `{name}`: choose another folder")
    (folder / "src").mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        if path not in _KEPT or not (folder / path).exists():
            (folder / path).write_bytes(content)
    for own, array in zip(description["captured"], exported.captured, strict=True):
        np.save(
            folder / own["file"], np.array(array._simulated() if array._is_simulated else array.asnumpy(), order="C")
        )
    return folder


def _described(exported: Exported) -> dict[str, Any]:
    def element(dtype: np.dtype[Any]) -> dict[str, Any]:
        return {"dtype": np.lib.format.dtype_to_descr(dtype), "itemsize": dtype.itemsize}

    description: dict[str, Any] = json.loads(exported.description)
    for argument, dtype in zip(description["arguments"], exported.dtypes, strict=True):
        argument |= element(dtype)
    first, written = len(exported.dtypes), description.pop("written")
    description["captured"] = [
        {
            "name": name,
            "kind": "array",
            "shape": array.shape,
            "is_written": slot in written,
            "file": f"captured_{slot}.npy",
        }
        | element(array.dtype)
        for slot, (name, array) in enumerate(zip(description["captured"], exported.captured, strict=True), first)
    ]
    return description


def _literal(value: Any) -> str:
    """A string, a number or a list of them in Rust. A tuple stays one, and None is an empty `Option`."""
    match value:
        case str():
            return '"' + re.sub(r'[^ -~]|["\\]', lambda found: f"\\u{{{ord(found[0]):x}}}", value) + '"'
        case bool():
            return str(value).lower()
        case list():
            return f"&[{', '.join(map(_literal, value))}]"
    return str(value)


def _option(value: Any) -> str:
    return "None" if value is None else f"Some({_literal(value)})"


def _value(described: list[Any]) -> str:
    name, *fields = described
    if name == "Linear":
        return f"Value::Linear({fields[0]}, {_literal([tuple(term) for term in fields[1]])})"
    return f"Value::{name}" + (f"({', '.join(map(str, fields))})" if fields else "")


def _as_rust(description: dict[str, Any], usage: str) -> str:
    def parameter(own: dict[str, Any]) -> str:
        return (
            f"Parameter {{ name: {_literal(own['name'])}, kind: Kind::{own['kind'].title()}, "
            f"dtype: {_literal(repr(own['dtype']))}, itemsize: {own['itemsize']}, "
            f"shape: &[{', '.join(map(_option, own['shape']))}], is_written: {_literal(own['is_written'])} }}"
        )

    def field(own: dict[str, Any]) -> str:
        return f"Field {{ offset: {own['offset']}, bytes: {own['bytes']}, value: {_value(own['value'])} }}"

    def piece(kind: str, text: str, *constant: int | None) -> str:
        return f"Piece::{kind}({', '.join([_literal(text), *map(_option, constant)])})"

    def site(own: dict[str, Any]) -> str:
        pieces = ", ".join(piece(*each) for each in own["pieces"])
        return f"Site {{ exception: {_option(own['exception'])}, location: {_literal(own['location'])}, pieces: &[{pieces}] }}"

    def captured(own: dict[str, Any]) -> str:
        return f"({parameter(own)}, include_bytes!({_literal('../' + own['file'])}))"

    def listed(key: str, write: Any) -> str:
        return "&[" + "".join(f"\n        {write(own)}," for own in description[key]) + "\n    ]"

    fields = {
        "name": _literal(description["name"]),
        "usage": _literal(usage),
        "spirv": f"include_bytes!({_literal('../' + description['name'] + '.spv')})",
        "device": _literal(description["device"]),
        "subgroup_size": description["subgroup_size"],
        "launch": f"Launch::{description['launch']}" + (f"({items})" if (items := description["tile_items"]) else ""),
        "axes": description["axes"],
        "parameters": listed("arguments", parameter),
        "captured": listed("captured", captured),
        "push_constants": listed("push_constants", field),
        "spilled": listed("spilled", field),
        "specialisation_constants": listed("specialisation_constants", _value),
        "shared_bytes": _value(description["shared_bytes"]),
        "status": f"Status {{ {', '.join(f'{key}: {offset}' for key, offset in description['status'].items())} }}",
        "sites": listed("sites", site),
    }
    body = "".join(f"    {key}: {value},\n" for key, value in fields.items())
    return f"//! Written by Lapilli's export, from the description in JSON.\n\nuse crate::description::*;\n\npub const KERNEL: Kernel = Kernel {{\n{body}}};\n"
