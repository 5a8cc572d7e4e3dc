"""What completion and Shift-Tab know of kernels, whose parameters have no values to look at."""

import inspect
import re
import types
from typing import Any

from .._language.atomic_ref import AtomicRef
from .._language.functions import DeviceFunction, Kernel
from .._language.work_item import Group, Item, NdItem

_DEFINITION = re.compile(r"^(?P<margin>[ \t]*)def\s+\w+\s*\(\s*(?P<first>\w*)(?P<rest>[^)]*)", re.MULTILINE)
_DECORATOR = re.compile(r"@[\w.]*\b(kernel|jit|device_func)\b.*\n(\s*@.*\n)*\Z")
_ATTRIBUTE = re.compile(r"(?<![\w.])(?P<owner>\w+)(?P<group>\.get_group\(\))?\.(?P<name>\w*)\Z")
_MAGIC = re.compile(r"^\s*%(?:ir|spirv|types|explore|passes|asm|export)\s+(?:-[-\w]+\s+)*(?P<name>\w*)\Z", re.MULTILINE)
_ITEM_NAMES = ("item", "nd_item", "nditem")


def _classes_of(name: str, before: str) -> tuple[type, ...]:
    """What a name can be in the kernel in which the text ends."""
    definition = next(reversed(list(_DEFINITION.finditer(before))), None)
    if definition is None:
        return ()
    body = before[definition.end() :]
    if any(line.strip() and not re.match(rf"{definition['margin']}[\s)]", line) for line in body.split("\n")[1:]):
        return ()
    if annotation := re.search(
        rf"\b{name}\s*:\s*[\w.]*?\b(Item|NdItem|Group)\b", definition["first"] + definition["rest"]
    ):
        return tuple(kind for kind in (Item, NdItem, Group) if kind.__name__ == annotation[1])
    if made := re.search(rf"\b{name}\s*=\s*[\w.]*?\b(get_group|AtomicRef)\(", body):
        return (Group,) if made[1] == "get_group" else (AtomicRef,)
    is_declared = _DECORATOR.search(before[: definition.start()]) is not None
    # The CUDA spelling passes no item, and finds its place by functions.
    is_item = name in _ITEM_NAMES or (is_declared and not re.search(rf"\b(global|local|group)_id\(|\b{name}\[", body))
    return (Item, NdItem) if name == definition["first"] and is_item else ()


def _members(before: str) -> tuple[str, dict[str, Any]]:
    """The part of a name that the text ends in, and the attributes that it could be one of."""
    match = _ATTRIBUTE.search(before.rpartition("\n")[2])
    if match is None:
        return "", {}
    classes = _classes_of(match["owner"], before)
    classes = (Group,) if match["group"] and NdItem in classes else classes
    return match["name"], {name: getattr(kind, name) for kind in classes for name in dir(kind) if name[0] != "_"}


def complete(before: str, namespace: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The text to replace, and each candidate with its value. None of them, if there is nothing special to know."""
    if magic := _MAGIC.search(before):
        typed = magic["name"]
        known = {name: value for name, value in namespace.items() if isinstance(value, Kernel | DeviceFunction)}
    else:
        typed, known = _members(before)
    return typed, {name: value for name, value in sorted(known.items()) if name.startswith(typed)}


def member_at(code: str, cursor: int) -> Any:
    """The method of an item, a group or an atomic reference that the cursor is on, or within the call of."""
    for end in (cursor + len(re.split(r"\W", code[cursor:], maxsplit=1)[0]), code.rfind("(", 0, cursor)):
        name, members = _members(code[: max(end, 0)])
        if isinstance(members.get(name), types.FunctionType | property):
            return members[name]
    return None


def launched_at(code: str, cursor: int) -> str | None:
    """The name of the kernel whose arguments the cursor is among."""
    opened: list[int] = []
    for bracket in re.finditer(r"[()]", code[:cursor]):
        opened = [*opened, bracket.start()] if bracket[0] == "(" else opened[:-1]
    if not opened:
        return None
    before, after = code[: opened[-1]].rpartition("\n")[2], code[opened[-1] + 1 :]
    if re.search(r"\bcall_kernel(_async)?\Z", before):
        found = re.match(r"\s*([\w.]+)", after)
    else:
        found = re.search(r"([\w.]+)(?:\.forall\(.*\)|\[.*\])\Z", before)
    return found[1] if found else None


def call_tip(value: object) -> str | None:
    """For a kernel or a device function, its parameters and then its documentation."""
    if not isinstance(value, Kernel | DeviceFunction):
        return None
    text = value.getdoc() if isinstance(value, Kernel) else inspect.getdoc(value.py_func) or "A device function."
    return f"{value.__name__}{inspect.signature(value.py_func)}\n\n{text}"
