"""Says why a GPU that the machine has is not among the devices, and how to fix that."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .. import _native

_NVIDIA = 0x10DE
_VENDORS = {_NVIDIA: "NVIDIA", 0x1002: "AMD", 0x8086: "Intel"}
_DISPLAY_CLASS = "0x03"
_MESA = "on Debian, `apt install libvulkan1 mesa-vulkan-drivers`"


class _Card(NamedTuple):
    vendor: int
    name: str
    kernel_driver: str | None
    nodes: list[Path]
    """The files through which programs reach it."""


def _cards(root: Path) -> Iterator[_Card]:
    control, has_nvidia = root / "dev/nvidiactl", False
    for folder in sorted(root.glob("sys/bus/pci/devices/*")):
        kind, vendor, model = ((folder / name).read_text().strip() for name in ("class", "vendor", "device"))
        if kind.startswith(_DISPLAY_CLASS) and (number := int(vendor, 16)) in _VENDORS:
            driver = (folder / "driver").resolve().name if (folder / "driver").exists() else None
            nodes = [root / "dev/dri" / node.name for node in folder.glob("drm/renderD*")]
            has_nvidia |= number == _NVIDIA
            name = f"The {_VENDORS[number]} GPU {vendor[2:]}:{model[2:]} at {folder.name}"
            yield _Card(number, name, driver, [control] if driver == "nvidia" else nodes)
    # A sandbox may hide the PCI bus.
    if control.exists() and not has_nvidia:
        yield _Card(_NVIDIA, "The NVIDIA GPU", "nvidia", [control])


def _cause_and_fix(card: _Card, found: _native.Findings) -> str:
    chosen = next((name for name in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES") if name in os.environ), None)
    if card.kernel_driver is None or not card.nodes:
        return f"Linux has no driver for it. Install {_VENDORS[card.vendor]}'s, and its firmware."
    if not card.nodes[0].exists():
        return f"there is no {card.nodes[0]}. If this is a container, give it the GPU when it starts."
    if not os.access(card.nodes[0], os.R_OK | os.W_OK):
        return f"you may not open {card.nodes[0]}. Join the group that owns that file, and log in again."
    if chosen:
        return f"{chosen} names no driver that shows it. Unset that variable."
    if card.kernel_driver == "nvidia":
        return (
            f"the Vulkan part of NVIDIA's driver is missing or broken: {found.nvidia_problem or 'it shows no device'}. "
            "Start a container with NVIDIA_DRIVER_CAPABILITIES=all, or install the driver's graphics libraries, "
            "such as Ubuntu's `libnvidia-gl`."
        )
    if not found.has_loader:
        return f"the Vulkan loader, libvulkan.so.1, is missing. Install it and the driver: {_MESA}."
    return f"{found.loader_problem or 'no Vulkan driver shows it'}. Install a current Mesa: {_MESA}."


def gpu_problems(root: Path = Path("/")) -> list[str]:
    """A sentence or two for each such GPU. `root` is where `sys` and `dev` are."""
    found = _native.findings()
    refused = [
        f"{name} cannot be used: its driver lacks {lack}. A newer driver may help." for name, lack in found.refused
    ]
    unseen = [card for card in _cards(root) if card.vendor not in found.vendors]
    return refused + [f"{card.name} cannot be used: {_cause_and_fix(card, found)}" for card in unseen]


def vulkan_problem() -> list[str]:
    """Why there is no Vulkan device of any kind, if there is none."""
    found = _native.findings()
    cause = found.loader_problem or "no driver shows one" if found.has_loader else "the loader is not installed"
    return [] if found.vendors else [f"There is no Vulkan device: {cause}. To get one: {_MESA}."]
