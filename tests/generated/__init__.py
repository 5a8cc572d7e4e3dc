"""Seeded generators of kernels. Each module's `check(seed)` compares a device with a reference.

By hand, from `tests/`: `python -m generated KIND FIRST_SEED COUNT`.
"""

from . import barriers, control_flow, expressions, races, variants

KINDS = {
    module.__name__.rpartition(".")[2]: module for module in (control_flow, expressions, barriers, variants, races)
}
