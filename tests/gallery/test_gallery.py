"""Each program in mistakes/ makes one, and its opening comments tell what must then happen.

says: TEXT           the output has this, where * stands for anything
flags: FLAGS         for `weft run`
hangs                it never ends
only: shared memory  over a network, a silent peer cannot be told from another
"""

import re
from pathlib import Path

import pytest

SOURCES = sorted((Path(__file__).parent / "mistakes").glob("*.c"))
CASES = [pytest.param(source, transport, id=f"{source.stem}-{transport}")
         for source in SOURCES for transport in ("auto", "roce")
         if transport == "auto" or "// only: shared memory" not in source.read_text()]


def marks(source, name):
    return re.findall(rf"^// {name}:? ?(.*)", source.read_text(), re.M)


def start(sandbox, source, flags, *arguments):
    program = sandbox.prefix / "bin" / source.stem
    if not program.exists():
        sandbox.stage(f"tests/gallery/bin/{source.stem}")
    return sandbox.start([program, *arguments], flags=flags)


@pytest.mark.parametrize("source, transport", CASES)
def test_the_mistake_is_explained(sandbox, source, transport):
    program = start(sandbox, source, ["--transport", transport, *marks(source, "flags")])
    patterns = [".*".join(map(re.escape, text.split("*"))) for text in marks(source, "says")]
    assert patterns
    program.wait_until(lambda: all(re.search(each, program.output) for each in patterns),
                       f"the output {patterns}")
    if not marks(source, "hangs"):
        assert program.wait() in (1, 3), program.describe()
    # One from each side, at most, and the verdict of --strict.
    assert program.output.count("weft: ") <= (4 if marks(source, "flags") else 2), program.output


@pytest.mark.parametrize("source, transport", CASES)
def test_without_it_nothing_is_said(sandbox, source, transport):
    assert start(sandbox, source, f"--transport {transport} --strict", "mended").finish() == ""


@pytest.mark.parametrize("source", [each for each in SOURCES if marks(each, "flags")
                                    and each.stem != "unmapped_and_still_used"],
                         ids=lambda source: source.stem)
def test_only_strict_finds_it(sandbox, source):
    assert start(sandbox, source, "").finish() == ""


def test_the_requester_learns_why_its_peer_refused(sandbox):
    program = start(sandbox, SOURCES[0].with_name("write_past_the_end.c"), "")
    program.wait()
    assert re.search(rf'"remote access error": pid {program.pid} \(write_past_the_end\) refused it: '
                     "4000 bytes at .* end 96 bytes past", program.output), program.output
