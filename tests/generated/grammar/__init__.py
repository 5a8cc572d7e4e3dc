"""The rules from which programs are written, by subject. Importing a module registers its rules.

Programs are free of races, since a work-item writes only its own elements, or uses atomics that commute. They
terminate, since every loop has a small bound. Their floats are exact, since every operation is correctly rounded.
"""

from . import arrays, atomics, control, faults, groups, helpers, indices, memory, numbers, records, structs, variables

__all__ = [
    "arrays",
    "atomics",
    "control",
    "faults",
    "groups",
    "helpers",
    "indices",
    "memory",
    "numbers",
    "records",
    "structs",
    "variables",
]
