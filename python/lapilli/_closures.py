"""Reads the variables that a function has captured."""

import contextlib
import types
from typing import Any

from ._rebuild import cells_of


def closure_values(function: types.FunctionType) -> dict[str, Any]:
    """The closure variables that are set."""
    values = {}
    for name, cell in cells_of(function).items():
        with contextlib.suppress(ValueError):
            values[name] = cell.cell_contents
    return values
