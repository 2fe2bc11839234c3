"""A command whose output goes to a terminal."""

import os
import pty
import re
import subprocess
from contextlib import contextmanager, suppress

from .paths import CHARGEONCE
from .waiting import TIMEOUT_S, wait_until


class Terminal:
    def __init__(self, process, descriptor):
        self.process = process
        self._descriptor = descriptor
        self._written = bytearray()

    @property
    def written(self):
        with suppress(BlockingIOError):
            while True:
                self._written.extend(os.read(self._descriptor, 65536))
        return self._written.decode()

    @property
    def screen(self):
        """What is left once the erased lines are gone."""
        return re.sub(r"[^\n]*\r\x1b\[K", "", self.written).replace("\r", "")

    def wait_for(self, pattern):
        return wait_until(lambda: re.search(pattern, self.written), pattern)

    def finish(self):
        wait_until(lambda: self.written is not None and self.process.poll() is not None)
        return self.process.returncode


@contextmanager
def at_terminal(world, *args, stdout=None):
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    env = world.env | {"TERM": "xterm", "CHARGEONCE_LOG_FORMAT": ""}
    streams = {"stdin": subprocess.DEVNULL, "stdout": stdout or theirs, "stderr": theirs}
    with subprocess.Popen([CHARGEONCE, *args], env=env, cwd=world.directory, **streams) as process:
        try:
            yield Terminal(process, ours)
        finally:
            process.terminate()
            process.wait(TIMEOUT_S)
            os.close(ours)
            os.close(theirs)
