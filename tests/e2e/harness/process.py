"""A running or finished program and all that it printed."""

import json
import os
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from .waiting import TIMEOUT_S, wait_until

CRASHES = {-signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE, -signal.SIGILL, -signal.SIGSEGV}


class Process:
    """Output goes to files that start with `stem`, so it can be read while the program runs."""

    def __init__(self, argv, stem, *, env, cwd, stdin=""):
        self.argv = [str(argument) for argument in argv]
        source, self._out, self._err = (Path(f"{stem}.{end}") for end in ("in", "out", "err"))
        source.write_bytes(stdin.encode() if isinstance(stdin, str) else stdin)
        with source.open() as given, self._out.open("w") as out, self._err.open("w") as err:
            self._popen = subprocess.Popen(
                self.argv,
                stdin=given,
                stdout=out,
                stderr=err,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )
        self.pid = self._popen.pid

    @property
    def returncode(self):
        """None while it runs."""
        return self._popen.poll()

    @property
    def running(self):
        return self.returncode is None

    @property
    def crashed(self):
        return self.returncode in CRASHES or "Sanitizer: " in self.stderr

    @property
    def stdout(self):
        return self._out.read_bytes().decode(errors="backslashreplace")

    @property
    def stderr(self):
        return self._err.read_bytes().decode(errors="backslashreplace")

    def json(self):
        return json.loads(self.stdout)

    def wait(self, expect=0, timeout=TIMEOUT_S):
        """Waits for the end. `expect` is the exit status, a tuple of them, or None for any."""
        __tracebackhide__ = True
        status = self._popen.wait(timeout)
        if expect is not None:
            allowed = expect if isinstance(expect, tuple) else (expect,)
            assert status in allowed, f"{self}: exit {status}, not {expect}\n{self.stderr[-1000:]}"
        return self

    def wait_for_log(self, text, count=1, timeout=TIMEOUT_S):
        __tracebackhide__ = True

        def is_logged():
            running = self.running
            found = self.stderr.count(text) >= count
            assert found or running, f"{self}: ended without logging {text!r}"
            return found

        wait_until(is_logged, f"{text!r} in the log of {self}", timeout)

    def signal(self, number):
        self._popen.send_signal(number)

    def stop(self, expect=0):
        """SIGTERM, and waits."""
        __tracebackhide__ = True
        self.signal(signal.SIGTERM)
        return self.wait(expect)

    def kill(self):
        """SIGKILL, for its children too."""
        if self.running:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._popen.wait()

    def freeze(self):
        self.signal(signal.SIGSTOP)

    def thaw(self):
        self.signal(signal.SIGCONT)

    def report(self):
        tails = (text[-6000:] for text in (self.stdout, self.stderr))
        return f"$ {self}  # pid {self.pid}, exit {self.returncode}\n{''.join(tails)}"

    def __str__(self):
        return shlex.join([Path(self.argv[0]).name, *self.argv[1:]])
