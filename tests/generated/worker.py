"""Compares cases in a subprocess, so that a crash or a hang is a verdict and not the end of the campaign."""

import multiprocessing
import os
import sys
import tempfile

from .compare import Verdict, compare

# A case takes about a second at most, even with validation on and the machine busy.
SECONDS_UNTIL_HUNG = 60


def _serve(connection, log, settings):
    os.environ.update(settings)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    while True:
        connection.send(compare(*connection.recv()))


class Worker:
    """Starts a subprocess with some environment variables when it is first needed, and again after it has ended."""

    def __init__(self, **settings):
        self._settings, self._process = settings, None

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._log = tempfile.NamedTemporaryFile("r", errors="replace")
        self._process = context.Process(target=_serve, args=(theirs, self._log.name, self._settings), daemon=True)
        self._process.start()
        theirs.close()

    def compare(self, case, devices):
        if self._process is None:
            self._start()
        self._log.read()
        try:
            self._connection.send((case, devices))
            has_answered = self._connection.poll(SECONDS_UNTIL_HUNG)
            verdict = self._connection.recv() if has_answered else Verdict("failed", "a hang")
        except (EOFError, ConnectionError):
            self._process.join()
            last_words = "\n".join(self._log.read().splitlines()[:20])
            verdict = Verdict("failed", f"a crash with status {self._process.exitcode}", details=last_words)
        # Any of these may have left the process unfit for the next case.
        if verdict.symptom.startswith(("a hang", "a crash", "a write outside", "DeviceError")):
            self.close()
        return verdict

    def close(self):
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._log.close()
            self._process = None
