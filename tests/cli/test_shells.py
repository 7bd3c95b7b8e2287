"""The man page and shell completion, which both follow from what the subcommands declare."""

import os
import pty
import re
import select
import subprocess

import pytest

from harness.process import PATIENCE_SECONDS


def help_pages(sandbox, *path):
    """Yields each subcommand's words and the flags that its --help lists."""
    text = sandbox.run([sandbox.weft, *path, "--help"], flags=None)
    yield path, set(re.findall(r"^  (--[a-z-]+)", text, re.M)) - {"--version"}
    for name in re.findall(r"^  (\w+)", text.partition("Subcommands:")[2], re.M):
        yield from help_pages(sandbox, *path, name)


def offers(sandbox, *words):
    lines = sandbox.run([sandbox.weft, "complete", "--", *words], flags=None).splitlines()
    return [line.partition("\t")[0] for line in lines]


def test_every_flag_is_in_the_man_page_and_is_completed(sandbox):
    shown = subprocess.run(
        ["groff", "-man", "-ww", "-Tascii", "-P-cbou", sandbox.build / "share/man/man1/weft.1"],
        capture_output=True, text=True, check=True)
    assert shown.stderr == ""
    pages = dict(help_pages(sandbox))
    assert "--net" in pages["run",]
    for path, flags in pages.items():
        assert " ".join(["weft", *path]) in shown.stdout
        assert all(flag in shown.stdout for flag in flags)
        assert set(offers(sandbox, *path, "--")) == flags | {"--help"}


@pytest.mark.parametrize("words, expected", [
    (["doc"], ["doctor"]),
    (["run", "--transport", "r"], ["ring", "roce"]),
    (["run", "--net", "lo"], ["lo"]),
    (["run", "--pcap", ""], [":files"]),
    (["run", "--allow", ""], []),
    (["run", ""], [":program 2"]),
    (["run", "--sdp", "--net", "lo", "ls", "--js"], [":program 5"]),
    (["run", "--", "--"], [":program 3"]),
    (["nonsense", "--x"], []),
    ([], []),
])
def test_what_is_offered(sandbox, words, expected):
    assert offers(sandbox, *words) == expected


# Each shell, and what makes it load weft's completion.
SHELLS = {
    "bash --norc": ". /usr/share/bash-completion/bash_completion",
    "zsh -f": "fpath+=($XDG_DATA_DIRS/zsh/vendor-completions); autoload compinit; compinit -uD",
    "fish --no-config": "source $XDG_DATA_DIRS/fish/vendor_completions.d/weft.fish",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(sandbox, tmp_path, shell):
    (tmp_path / "capture.pcap").touch()
    ours, theirs = pty.openpty()
    environment = {**sandbox.environment, "HOME": tmp_path, "TERM": "xterm",
                   "XDG_DATA_DIRS": sandbox.build / "share"}
    process = subprocess.Popen(["setsid", "--ctty", *shell.split()], stdin=theirs, stdout=theirs,
                               stderr=theirs, cwd=tmp_path, env=environment)

    def enter(keys, expected):
        os.write(ours, keys.encode() + b"\n")
        seen = b""
        while expected.encode() not in seen:
            assert select.select([ours], [], [], PATIENCE_SECONDS)[0], seen
            seen += os.read(ours, 4096)

    try:
        enter(f"{SHELLS[shell]}; printf '<%s>' loaded", "<loaded>")
        enter("weft ru\t--transp\tri\t--fault seed=1 --pcap capt\t-- printe\tWEFT_PCAP WEFT_TRANSPORT",
              f"{tmp_path}/capture.pcap\r\nring")
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
