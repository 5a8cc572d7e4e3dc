"""Cuts a script or a notebook into the cells that `lapilli run` runs."""

import json
import re
import tokenize
from pathlib import Path

from IPython.core.inputtransformer2 import TransformerManager

# Editors such as VS Code, and Jupytext, start each cell of a script with this comment.
_CELL_MARKER = re.compile(r"# ?%%(\s|$)")


def notebook_cells(path: Path) -> list[str]:
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (KeyError, TypeError, ValueError) as problem:
        raise ValueError(f"it is not a notebook of format 4 ({type(problem).__name__}: {problem})") from None


def script_cells(path: Path) -> list[tuple[int, str]]:
    """Gives each cell with the number of lines above it.

    A script is one cell, except that a cell magic at the margin starts another. That runs to the next cell magic or
    `# %%`, or to the end.
    """
    with tokenize.open(path) as file:
        lines = file.readlines()
    starts = [0]
    for number, line in enumerate(lines):
        if lines[starts[-1]].startswith("%%"):
            is_start = number > starts[-1] and (line.startswith("%%") or bool(_CELL_MARKER.match(line)))
        else:
            is_start = line.startswith("%%") and not _is_unfinished("".join(lines[starts[-1] : number]))
        if is_start:
            starts.append(number)
    return [(start, "".join(lines[start:end])) for start, end in zip(starts, [*starts[1:], len(lines)], strict=True)]


def _is_unfinished(code: str) -> bool:
    """Whether code ends within a string or brackets."""
    return bool(TransformerManager().check_complete(code + "\n\n")[0] == "incomplete")
