"""The names and magics that a session starts with.

Importing the names takes as long as all the rest of a start. So they are loaded for the first cell that could see them, or
once the session has been up for a moment, whichever comes first.
"""

import re
import threading
from typing import Any

_NAMES = ("kernel", "device_func", "call_kernel", "Range", "NdRange")
# The last of these reach variables without naming them.
_MAY_SEE = re.compile(
    rf"[%?]|\b({'|'.join(_NAMES)}|lp|np|lapilli|get_ipython|dir|vars|locals|globals|eval|exec|__main__)\b"
)
_DELAY_SECONDS = 2


class Prelude:
    def __init__(self, shell: Any) -> None:
        self._shell, self._is_loaded, self._lock = shell, False, threading.Lock()
        shell.input_transformers_cleanup.append(self._before_cell)

    def load_soon(self) -> None:
        timer = threading.Timer(_DELAY_SECONDS, self.load)
        timer.daemon = True
        timer.start()

    def _before_cell(self, lines: list[str]) -> list[str]:
        if not self._is_loaded and any(map(_MAY_SEE.search, lines)):
            self.load()
        return lines

    def load(self) -> None:
        with self._lock:
            if self._is_loaded:
                return
            import numpy as np

            import lapilli

            from .._jit import devices
            from .magics import register

            devices.announce_with(self._shell.announce)
            devices.open_in_background()
            names = {"lp": lapilli, "np": np} | {name: getattr(lapilli, name) for name in _NAMES}
            self._shell.push(
                {name: value for name, value in names.items() if name not in self._shell.user_ns}, interactive=False
            )
            register(self._shell)
            self._is_loaded = True
