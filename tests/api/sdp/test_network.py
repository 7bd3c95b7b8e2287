"""SDP between hosts, and on the wire."""

import random
import subprocess
from pathlib import Path

from api.sdp.counters import LOGGED, PYTHON, totals

GUESTS = Path(__file__).parent / "guests"
MIB = 1 << 20


def test_between_hosts_by_ipv4_and_ipv6(sandbox, hosts):
    program = sandbox.stage(GUESTS / "echo.py")
    for address in "10.78.0.1", "fd78::1":
        port = sandbox.free_port()
        # These rules forbid TCP, so a slow handshake cannot let the bytes go ahead of it.
        how = {"flags": "--sdp-config /dev/null --net eth0", "env": LOGGED}
        sandbox.serve([PYTHON, program, "serve", address, port], port, host=hosts[0], **how)
        output = sandbox.run([PYTHON, program, "call", address, port], host=hosts[1], **how)
        assert totals(output)["sent"] == totals(output)["received"] == 8 * MIB, output


def test_another_host_outside_weft_gets_tcp(sandbox, hosts):
    program = sandbox.stage(GUESTS / "echo.py")
    for server, client in (None, "--sdp --net eth0"), (None, "--sdp"), ("--sdp --net eth0", None):
        port = sandbox.free_port()
        serving = sandbox.serve([PYTHON, program, "serve", "10.78.0.1", port], port, host=hosts[0],
                                flags=server)
        assert sandbox.run([PYTHON, program, "call", "10.78.0.1", port], host=hosts[1], flags=client) == ""
        serving.kill()


def test_tshark_decodes_a_capture(sandbox, hosts):
    port = sandbox.free_port()
    data = random.Random(1).randbytes(600)
    (sandbox.home / "sent").write_bytes(data)
    flags = "--sdp-config /dev/null --net eth0"
    server = sandbox.serve(f"socat TCP-LISTEN:{port},bind=10.78.0.1 PIPE", port, host=hosts[0], flags=flags)
    sandbox.run(f"socat -t 30 OPEN:sent!!CREATE:echoed TCP:10.78.0.1:{port}", host=hosts[1],
                flags=f"{flags} --pcap sdp.pcap")
    server.finish()
    assert (sandbox.home / "echoed").read_bytes() == data

    fields = ["ip.src", "infiniband_sdp.bsdh.mid", "infiniband_sdp.bsdh.len", "infiniband_sdp.bsdh.mseq"]
    decoded = subprocess.run(
        ["tshark", "-2", "-r", sandbox.home / "sdp.pcap", "-T", "fields",
         *(f"-e{field}" for field in fields), "-Y",
         "infiniband_sdp && (infiniband.bth.opcode == 4 || infiniband.mad.attributeid in {0x10,0x13})"],
        capture_output=True, text=True, check=True).stdout
    messages = {(source, *(int(field, 0) for field in rest))
                for source, *rest in map(str.split, decoded.splitlines())}
    assert {("10.78.0.2", 0x00, 92, 0), ("10.78.0.1", 0x01, 196, 0),  # Hello and HelloAck
            ("10.78.0.2", 0xFF, 616, 2), ("10.78.0.1", 0xFF, 616, 2),  # Data
            ("10.78.0.2", 0x02, 16, 3)} <= messages, decoded  # DisConn
