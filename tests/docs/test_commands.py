"""The commands that the manual shows work. Each block has a host and a fabric to itself."""

import shutil
import subprocess
from pathlib import Path

import pytest

from harness import Network
from harness.manual import blocks_to_run

TOP = Path(__file__).parents[2]
HAVE_THEIR_OWN_TESTS = {"cluster.md"}
PAGES = sorted(page for page in [*TOP.glob("*.md"), *TOP.glob("docs/*.md")]
               if page.name not in HAVE_THEIR_OWN_TESTS)


@pytest.fixture(scope="module")
def reader(shared_sandbox):
    """Fills the home folder with what the pages take a reader to have. Returns the environment."""
    home, prefix = shared_sandbox.home, shared_sandbox.prefix
    shutil.copytree(TOP / "include", prefix / "include")
    shutil.copytree(TOP / "examples", home / "examples")
    (home / "build").symlink_to(prefix)
    shutil.copy(shared_sandbox.build / "examples/hello/hello_nd2", home / "my_test")
    shutil.copy(shared_sandbox.build / "tests/mpi_check", home / "program")
    shutil.copy(TOP / "tests/api/programs/windows_style.cpp", home / "program.cpp")
    (home / "CTestTestfile.cmake").write_text("add_test(mine ./my_test)\n")
    subprocess.run(["chmod", "-R", "a+rX", prefix, *home.iterdir()], check=True)
    return {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{prefix}/lib",
            "TMPDIR": str(home), "OMPI_MCA_rmaps_base_oversubscribe": "1",
            "OMPI_MCA_mpi_yield_when_idle": "1"}


@pytest.fixture
def run_block(sandbox, reader):
    if not Network.available():
        pytest.skip("the commands use fixed ports, and a network namespace needs root")
    with Network(1) as network:
        yield lambda block: sandbox.start(["bash", "-c", block.script], flags=None,
                                          host=network.hosts[0], env=reader)


@pytest.mark.parametrize("block", [
    pytest.param(block, id=f"{page.name}:{block.line}")
    for page in PAGES for block in blocks_to_run(page.read_text())])
def test_block(run_block, block):
    run_block(block).finish()


@pytest.mark.parametrize("lines, works", [
    ("false\ntrue", False),
    ("false | cat", False),
    ("weft run --no-such-flag -- rping -s &", False),
    ("false    # needs two hosts", True),
])
def test_a_wrong_command_is_noticed(run_block, lines, works):
    (block,) = blocks_to_run(f"```sh\n{lines}\n```\n")
    assert (run_block(block).wait() == 0) == works


def test_a_block_is_left_out_only_with_a_reason():
    assert not list(blocks_to_run('```sh not-run="it reboots"\nreboot\n```\n'))
    with pytest.raises(ValueError):
        list(blocks_to_run("```sh not-run\ntrue\n```\n"))
