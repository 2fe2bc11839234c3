"""The command blocks of a Markdown page, pasted into a shell as a reader would."""

import re
import textwrap
from dataclasses import dataclass
from itertools import pairwise

from .paths import BUILD, ROOT

PARTS = re.compile(
    r"^#+ (?P<heading>[^\n]*)|^(?P<indent> *)```(?P<language>\w*)\n(?P<text>.*?)^(?P=indent)```",
    re.MULTILINE | re.DOTALL,
)
# A block that could take the stub's URL away would aim at the real Stripe.
UNSAFE = re.compile(
    r"stripe[-_]url|stripe\.com|\b((?<!policy )unset|env|sudo|ssh)\b", re.IGNORECASE
)
FAILURES = "failed-commands"


@dataclass
class Block:
    heading: str
    language: str
    text: str


def blocks(page):
    heading, found = "", []
    for part in PARTS.finditer((ROOT / page).read_text()):
        if part["heading"]:
            heading = part["heading"]
        else:
            found.append(Block(heading, part["language"], textwrap.dedent(part["text"])))
    return found


def command_blocks(page):
    """The `sh` blocks. A question gets an answer only where the page shows one."""
    found = blocks(page)
    for block, following in pairwise(found):
        if "[y/N] y" in following.text:
            block.text = f"{block.text.rstrip()} <<<y\n"
    return [block for block in found if block.language == "sh"]


def start_pasting(world, pasted, placeholders=None):
    """Starts one shell on the blocks, which has nothing to read on its standard input."""
    script = "".join(block.text for block in pasted)
    assert script, "nothing to paste"
    assert not UNSAFE.search(script)
    for placeholder, value in (placeholders or {}).items():
        assert placeholder in script
        script = script.replace(placeholder, value)
    (world.directory / FAILURES).write_text("")
    trap = f"trap 'echo \"$? $BASH_COMMAND\" >>{FAILURES}' ERR\n"
    (world.directory / "pasted.sh").write_text(trap + script)
    env = {"PATH": f"{BUILD}:{world.env['PATH']}", "CHARGEONCE_LOG_FORMAT": None}
    return world.spawn("pasted.sh", program="bash", env=env)


def finish_pasting(world, shell):
    """Returns the commands that exited 3, for attention. Any other failure fails the test."""
    shell.wait(expect=None, timeout=200)
    failures = (world.directory / FAILURES).read_text().splitlines()
    assert all(line.startswith("3 chargeonce ") for line in failures), failures
    return [line.removeprefix("3 chargeonce ") for line in failures]


def paste(world, pasted, placeholders=None):
    return finish_pasting(world, start_pasting(world, pasted, placeholders))


def section(page, *headings):
    found = [block for block in command_blocks(page) if block.heading in headings]
    assert {block.heading for block in found} == set(headings)
    return found


def assert_shown(page, headings, printed):
    """Each line of output that the page shows under those headings was printed."""
    lines = {" ".join(line.split()) for line in printed.splitlines()}
    for block in blocks(page):
        if block.heading in headings and block.language == "text":
            shown = {
                " ".join(line.split()) for line in block.text.splitlines() if "[y/N]" not in line
            }
            assert shown <= lines, printed
