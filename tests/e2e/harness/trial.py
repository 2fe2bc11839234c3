"""For tests of `demo` and `loadtest`, which start services of their own."""

import json
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def scratch_directory():
    """A TMPDIR that any user can write in, which pytest's tmp_path is not."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o1777)
        yield Path(name)


def logged(process, event):
    """Waits for an event in the log, and returns the last word of its message."""
    process.wait_for_log(f'"{event}"')
    line = next(line for line in process.stderr.splitlines() if f'"{event}"' in line)
    return json.loads(line)["message"].split()[-1]


def processes_in(directory):
    """Those whose output goes to a file under the directory, as all of a trial's does."""
    found = []
    for output in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (output / "fd" / "2").readlink().is_relative_to(directory):
                found.append(output.name)
    return found


def assert_untouched(world):
    """The world stands for production: its settings were in the program's environment."""
    assert world.stub.summary()["requests"] == 0
    assert world.sql("SELECT nspname FROM pg_namespace WHERE nspname = 'chargeonce'") == []
    assert not any(world.topic.end_offsets().values())
    assert not world.committed()
