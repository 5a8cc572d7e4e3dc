"""Keeps the text of code that has no file: what `exec` and `eval` compile, and what is typed at Python's own prompt.

Python drops such text once it has compiled it, so an audit hook notes it. The package imports this module first, and
so it imports nothing that is slow to load.
"""

import os
import sys
from collections.abc import Iterator
from typing import Any

from ... import _native

# The oldest texts are dropped beyond this many bytes.
_MOST_BYTES = 32 << 20
# Within brackets or a string, a line of a statement may start at the margin. A typed one is allowed this many.
_MOST_UNINDENTED = 4


class _Compiled:
    def __init__(self) -> None:
        self.texts: dict[tuple[bytes, str], None] = {}
        """Each text and its filename, from the oldest to the newest."""
        self._bytes = 0

    def note(self, text: Any, filename: Any) -> None:
        if not isinstance(text, bytes) or not (b"def" in text or b"lambda" in text):
            return
        # A module is compiled under an absolute path, from which it can be read again.
        if isinstance(filename, str) and os.path.isabs(filename) and os.path.isfile(filename):
            return
        entry = (text, str(filename))
        if self.texts.pop(entry, True):
            self._bytes += len(text)
        self.texts[entry] = None
        if self._bytes > _MOST_BYTES:
            # Another thread may be adding a text, so this walks a copy.
            for old in list(self.texts):
                if self._bytes > _MOST_BYTES // 2 and self.texts.pop(old, True) is None:
                    self._bytes -= len(old[0])


_compiled = _Compiled()
_native.on_compile(_compiled.note)


def compiled_strings(filename: str) -> Iterator[str]:
    """From the newest, and first those that were compiled under this filename. A tree may be parsed under another."""
    entries = list(_compiled.texts)[::-1]
    if sys.argv[:1] == ["-c"]:
        # The command was compiled before the hook could see it.
        entries.append((os.fsencode(sys.orig_argv[-len(sys.argv)]), "<string>"))
    for text, _ in sorted(entries, key=lambda entry: entry[1] != filename):
        yield text.decode(errors="replace")


def typed_statements() -> Iterator[str]:
    """Stretches of the history of Python's own prompt that may each be a statement, from the newest."""
    if not (readline := sys.modules.get("readline")):
        return
    lines = [readline.get_history_item(index + 1) or "" for index in range(readline.get_current_history_length())]
    margins = [index for index, line in enumerate(lines) if line[:1].strip()] + [len(lines)]
    for at in reversed(range(len(margins) - 1)):
        for end in margins[at + 1 :][:_MOST_UNINDENTED]:
            yield "\n".join(lines[margins[at] : end]) + "\n"
