"""Waiting for a condition instead of for a number of seconds."""

import inspect
import time

# Generous, because it is only spent in full by a test that fails.
TIMEOUT_S = 90


def wait_until(condition, what=None, timeout=TIMEOUT_S):
    """Calls condition() until it returns something true, and returns that."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            what = what or inspect.getsource(condition).strip()
            raise AssertionError(f"waited {timeout} s for: {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value
