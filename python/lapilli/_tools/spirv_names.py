"""Gives the ids in a SPIR-V listing names that say what they are. The result still assembles."""

import re

_ID = re.compile(r'"(?:[^"\\]|\\.)*"|%\d+\b')
_NAME = re.compile(r'OpName (%\d+) "(.*)"')


def _described(operation: str, operands: list[str]) -> str | None:
    """A name for a type or a constant, given the names of its operands."""
    match operation, operands:
        case "OpTypeInt", [bits, signed]:
            return f"{'ui'[int(signed)]}{bits}"
        case "OpTypeFloat", [bits, *_]:
            return f"f{bits}"
        case "OpTypeVector", [element, count]:
            return f"{element}x{count}"
        case "OpTypeArray", [element, length]:
            return f"{element}_array_{length.removeprefix('u32_')}"
        case "OpTypePointer", [storage, pointee]:
            return f"{'Global' if storage == 'PhysicalStorageBuffer' else storage}_ptr_{pointee}"
        case "OpConstant", [kind, value]:
            special = re.sub(r"0x1\.\w+p\+\d+", "nan", re.sub(r"0x1p\+\d+", "inf", value))
            return f"{kind}_{special.replace('-', 'minus_')[:24]}"
        case (("OpConstantTrue" | "OpConstantFalse"), _):
            return operation.removeprefix("OpConstant").lower()
        case (("OpUndef" | "OpConstantNull"), [kind]):
            return f"{kind}_{'undefined' if operation == 'OpUndef' else 'zero'}"
        case (("OpConstantComposite" | "OpSpecConstantComposite"), [kind, *_]):
            return f"{kind}_constant"
        case "OpExtInstImport", _:
            return "glsl"
    return operation.removeprefix("OpType").lower() if operation.startswith("OpType") else None


def with_names(rows: list[str], names_blocks: bool = True) -> list[str]:
    """Temporaries keep their numbers. So do blocks, unless `names_blocks`."""
    names: dict[str, str] = {}
    counts: dict[str, int] = {}

    def give(numbered: str, wanted: str) -> None:
        if numbered not in names:
            name = stem = re.sub(r"\W|^(?=\d)|^$", "_", wanted, flags=re.ASCII)
            while name in counts:
                counts[stem] += 1
                name = f"{stem}_{counts[stem]}"
            names[numbered], counts[name] = name, 0

    block = ""
    for row in rows:
        match row.split():
            case ["OpName", *_] if named := _NAME.match(row):
                give(*named.groups())
            case [result, "=", "OpLabel"]:
                block = result
            case [result, "=", operation, *operands]:
                if name := _described(operation, [names.get(operand, operand) for operand in operands]):
                    give(result, name)
            case ["OpLoopMerge", end, again, *_] if names_blocks:
                for label, role in (block, "loop"), (end, "loop_end"), (again, "loop_continue"):
                    give(label, role)
            case ["OpSelectionMerge", end, *_] if names_blocks:
                give(end, "endif")
            case ["OpBranchConditional", _, then, otherwise, *_] if names_blocks:
                give(then, "then")
                give(otherwise, "else")

    def renamed(found: re.Match[str]) -> str:
        return f"%{names[found[0]]}" if found[0] in names else found[0]

    return [_ID.sub(renamed, row if '"' in row or row.startswith(";") else " ".join(row.split())) for row in rows]
