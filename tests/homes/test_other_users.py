"""What another user of the machine can reach of a running fabric: nothing.

tests/broker has the runtime directories that are refused, and the meeting of two versions.
"""

import os
import signal
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="acting as two users needs root")
STRANGER = 65533

CALL_THE_BROKER = """
import socket, sys
link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
link.connect(sys.argv[1])
print(link.recv(1000), "and then", link.recv(1000))
"""

LIST_WHAT_OPENS = """
import os, sys
for path in sys.argv[1:]:
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        print(path)
    except OSError:
        pass
"""


def as_stranger(sandbox, *command):
    return subprocess.run(command, user=STRANGER, group=STRANGER, extra_groups=[], cwd="/", text=True,
                          env=sandbox.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          timeout=120).stdout


@pytest.fixture
def directory(sandbox):
    """The runtime directory of a fabric with a connection in it, and a careless umask."""
    careless = """sh -c 'umask 0; exec "$@"' sh rping -a 127.0.0.1 -p 7000"""
    sandbox.serve(f"{careless} -s", 7000, "rdma")
    client = sandbox.start(f"{careless} -c -v")
    client.wait_for_output("ping data")
    client.send_signal(signal.SIGSTOP)  # To leave the processors to others.
    folder = Path(sandbox.environment["WEFT_RUNTIME_DIR"])
    folder.chmod(0o755)
    return folder


def test_weft_refuses_to_join(sandbox, directory):
    for command in ["ls"], ["run", "--", "ibv_devinfo"]:
        assert "belongs to user" in as_stranger(sandbox, sandbox.weft, *command)


def test_the_broker_is_closed_even_if_its_socket_is_not(sandbox, directory):
    [socket] = directory.glob("*.socket")
    assert "PermissionError" in as_stranger(sandbox, "python3", "-c", CALL_THE_BROKER, socket)
    socket.chmod(0o777)
    answer = as_stranger(sandbox, "python3", "-c", CALL_THE_BROKER, socket)
    socket.chmod(0o700)
    assert answer.endswith("belongs to another user' and then b''\n")


def test_no_memory_can_be_opened(sandbox, directory):
    processes = sandbox.listing()["processes"]
    paths = list(directory.iterdir())
    for pid in [process["pid"] for process in processes] + sandbox.staged_pids():
        folder = Path(f"/proc/{pid}")
        paths += [folder / "mem", *folder.glob("fd/*"), *folder.glob("map_files/*")]
        writable = [line for line in (folder / "maps").read_text().splitlines() if " rw-s " in line]
        # The counters of scripts/coverage are mapped files.
        assert all("/memfd:" in line or ".profraw" in line for line in writable), "shared memory has a name"
    assert len(processes) == 2
    assert as_stranger(sandbox, "python3", "-c", LIST_WHAT_OPENS, *paths) == ""
