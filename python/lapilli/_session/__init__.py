"""Interactive sessions on IPython's shell: under Jupyter, in a terminal, and over a file."""

import sys
from typing import Any

from .. import _native

BANNER = (
    f"Lapilli {_native.__version__} on Python {sys.version.split()[0]}\n"
    "lp, np, kernel, device_func, call_kernel, Range and NdRange are defined.\nTry %devices, %ir and %spirv."
)
KERNEL_INFO: dict[str, Any] = {
    "implementation": "lapilli",
    "implementation_version": _native.__version__,
    "banner": BANNER,
    "help_links": [],
    "debugger": False,
    "language_info": {
        "name": "python",
        "version": sys.version.split()[0],
        "mimetype": "text/x-python",
        "file_extension": ".py",
        "pygments_lexer": "ipython3",
        "codemirror_mode": {"name": "ipython", "version": 3},
        "nbconvert_exporter": "python",
    },
}


def ignore_signal(*_: object) -> None:
    """Unlike `SIG_IGN`, this is not passed on to child processes."""
