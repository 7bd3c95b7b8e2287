"""rdma-core's rsocket and multicast programs."""

import random

import pytest

pytestmark = pytest.mark.usefixtures("only_true_messages")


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
    copy_with_rcopy(sandbox, traffic, hosts[0].address, hosts,
                    f"--net {hosts[0].interface} --fault drop=0.02,dup=0.02")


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
