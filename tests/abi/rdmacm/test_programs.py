"""rdma-core's rsocket and multicast programs, and who can reach a listener from another host."""

import os
import random
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from harness import Network

NET = "--net eth0"


@pytest.mark.parametrize("program, options", [
    ("rstream", "-T v"), ("rstream", "-T v -T a"), ("rstream", "-T v -T b"), ("rstream", "-T r"),
    ("riostream", "-T v"), ("riostream", "-T a")])
def test_streams(sandbox, traffic, program, options):
    port = sandbox.free_port()
    command = f"{program} -p {port} -S 100000 -I 5 -C 3 {options}"
    for side in sandbox.pair(command, f"{command} -s 127.0.0.1", port, "rdma", env=traffic.env):
        assert side.output.splitlines()[-1].startswith("custom"), side.output
    assert traffic.bytes["writes"] >= 2 * 100_000 * 5 * 3


def copy_with_rcopy(sandbox, traffic, address, hosts=(None, None), flags=""):
    port = sandbox.free_port()
    content = random.randbytes(3_000_001)
    original, copy = sandbox.home / f"original-{port}", sandbox.home / f"copy-{port}"
    original.write_bytes(content)
    original.chmod(0o644)
    sandbox.serve(f"rcopy -p {port}", port, "rdma", host=hosts[0], flags=flags)
    sandbox.run(f"rcopy {original} {address}:{copy} -p {port}", host=hosts[1], flags=flags,
                env=traffic.env)
    assert copy.read_bytes() == content
    assert traffic.bytes["writes"] >= len(content)


def test_rcopy(sandbox, traffic):
    copy_with_rcopy(sandbox, traffic, "127.0.0.1")


def test_rcopy_between_hosts_through_loss(sandbox, traffic, hosts):
    copy_with_rcopy(sandbox, traffic, hosts[0].address, hosts, f"{NET} --fault drop=0.02,dup=0.02")


@pytest.mark.parametrize("options", ["", "-T e", "-T a -T e"])
def test_udpong(sandbox, traffic, options):
    port = sandbox.free_port()
    sandbox.serve(f"udpong -p {port} -b 127.0.0.1", port, "rdma")
    output = sandbox.run(f"udpong -p {port} -s 127.0.0.1 -S 1000 -C 100 {options}", env=traffic.env)
    assert output.splitlines()[-1].split()[:2] == ["custom", "1000"], output
    assert traffic.bytes["sends"] >= 100 * 1000


def test_mckey(sandbox, traffic):
    command = "stdbuf -oL mckey -m 239.1.2.3"
    members = [sandbox.start(command, env=traffic.env) for _ in range(2)]
    for member in members:
        member.wait_for_output("receiving data transfers")
    sandbox.run(f"{command} -s")
    assert all("data transfers complete" in member.finish() for member in members)
    assert traffic.operations["received"] == 2 * 10


@pytest.mark.parametrize("flags, address, reason", [
    ("", "0.0.0.0", 8), (f"{NET} --allow 10.78.0.9", "0.0.0.0", 8), (NET, "127.0.0.1", 28)])
def test_a_listener_is_not_opened_by_its_neighbours_network(sandbox, hosts, flags, address, reason):
    open_port, closed_port = sandbox.free_port(), sandbox.free_port()
    sandbox.serve(f"rping -s -p {open_port}", open_port, "rdma", host=hosts[0], flags=NET)
    sandbox.serve(f"rping -s -a {address} -p {closed_port}", closed_port, "rdma", host=hosts[0],
                  flags=flags)
    client = f"rping -c -C 1 -a {hosts[0].address} -p"
    refused = sandbox.start(f"{client} {closed_port}", host=hosts[1], flags=NET)
    assert refused.wait() != 0
    assert f"RDMA_CM_EVENT_REJECTED, error {reason}" in refused.output
    sandbox.run(f"{client} {open_port}", host=hosts[1], flags=NET)


def test_a_path_mtu_beyond_the_listeners_is_refused(sandbox):
    if not Network.available():
        pytest.skip("network namespaces need root")
    with Network(2, mtu=9000) as network:
        server, client = (replace(host, name=f"jumbo-{host.name}") for host in network.hosts)
        subprocess.run([*server.enter, "ip", "link", "set", "eth0", "mtu", "1500"], check=True)
        sandbox.serve("rping -s -p 7174", 7174, "rdma", host=server, flags=NET)
        refused = sandbox.start(f"rping -c -a {server.address}", host=client, flags=NET)
        assert refused.wait() != 0
        assert "RDMA_CM_EVENT_REJECTED, error 26" in refused.output


def broker_of(sandbox, host):
    """Its command line names the sandbox's own runtime directory."""
    wanted = f"weft-broker\0{sandbox.environment['WEFT_RUNTIME_DIR']}\0{host.name}\0".encode()
    for command_line in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if wanted in command_line.read_bytes():
                return int(command_line.parent.name)
        except OSError:
            continue
    raise AssertionError(f"{host.name} has no broker")


def test_a_connection_between_hosts_outlives_both_brokers(sandbox, hosts):
    port = sandbox.free_port()
    common = f"-V -v -a {hosts[0].address} -p {port}"
    server = sandbox.serve(f"stdbuf -oL rping -s -P {common}", port, "rdma", host=hosts[0], flags=NET)
    client = sandbox.start(f"stdbuf -oL rping -c {common}", host=hosts[1], flags=NET)
    client.wait_for_output("rdma-ping-1:")
    for host in hosts:
        os.kill(broker_of(sandbox, host), signal.SIGKILL)
    client.wait_for_output(f"rdma-ping-{client.output.count('rdma-ping-') + 100}:")

    sandbox.run(f"rping -c -C 1 {common}", host=hosts[1], flags=NET)
    client.kill()
    server.wait_until(lambda: server.output.count("server DISCONNECT EVENT") == 2, "both to end")
