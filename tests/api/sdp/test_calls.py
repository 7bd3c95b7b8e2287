"""The socket calls, with kernel TCP as the oracle."""

import os
import re
import resource
from pathlib import Path

import pytest

from api.sdp.counters import LOGGED, PYTHON, totals
from harness import wait_until

GUESTS = Path(__file__).parent / "guests"
CASES = re.findall(r"@case\ndef (\w+)", (GUESTS / "cases.py").read_text())
# Each of these needs the kernel's socket in the end. All the others must stay on SDP throughout.
MAY_FALL_BACK = {
    "writer_exits_before_any_read", "writer_exits_before_accept", "another_program_goes_on_with_it",
    "child_goes_on_with_a_used_connection", "passed_descriptor", "stdio_stream", "splice_to_a_pipe",
    "nonblocking_connect_joins_epoll_first", "child_leaves_the_parents_epoll_set_alone",
}


@pytest.mark.parametrize("name", CASES)
def test_case(sandbox, name):
    command = [PYTHON, "-S", sandbox.stage(GUESTS / "cases.py"), name]
    oracle = sandbox.start(command, flags=None)
    output = sandbox.run(command, flags="--sdp", env=LOGGED)
    oracle.finish()
    counted = totals(output)
    assert counted["connections"] > 0 or name == "writer_exits_before_accept", output
    assert counted["fallbacks"] == 0 or name in MAY_FALL_BACK, output


def test_both_kinds_of_zero_copy_happen(sandbox):
    command = [PYTHON, "-S", sandbox.stage(GUESTS / "cases.py"), "large_blocking_calls"]
    outputs = []

    def seen():  # An advert that waits too long for a busy machine is cancelled.
        outputs.append(sandbox.run(command, flags="--sdp", env=LOGGED))
        counted = totals("".join(outputs))
        return counted["read"] > 0 and counted["written"] > 0

    wait_until(seen, "RDMA reads and writes")


def test_random_calls_match_tcp(sandbox):
    first, count = map(int, os.environ.get("SDP_SEEDS", "1 60").split())
    tcp_port, sdp_port = sandbox.free_port(), sandbox.free_port()
    rules = sandbox.home / "oracle.conf"
    rules.write_text(f"use tcp server * *:{tcp_port}\nuse tcp client * *:{tcp_port}\n"
                     "use sdp client * *:*\n")
    output = sandbox.start([PYTHON, sandbox.stage(GUESTS / "differential.py"), tcp_port, sdp_port,
                            first, count], flags=["--sdp-config", rules], env=LOGGED).finish(280)
    assert totals(output)["connections"] == 2 * count, output


def test_ten_thousand_idle_connections(sandbox):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 11_000:
        pytest.skip("it needs 11,000 descriptors")
    output = sandbox.start([PYTHON, sandbox.stage(GUESTS / "cases.py"), "idle", 10_000],
                           flags="--sdp-config /dev/null", env=LOGGED).finish(280)
    assert totals(output)["connections"] == 20_000, output
    resident, cpu = re.search(r"resident=(\d+) cpu=(\S+)", output).groups()
    assert int(resident) < 64 * 1024
    assert float(cpu) < 0.003
