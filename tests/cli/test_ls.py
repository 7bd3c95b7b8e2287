"""`weft ls`."""

import re
import signal

from harness import wait_until


def entry_of(sandbox, process):
    return next(each for each in sandbox.listing()["processes"] if each["pid"] == process.pid)


def test_an_empty_fabric(sandbox):
    empty = {"flags": None, "env": {"WEFT_FABRIC": "empty"}}
    assert sandbox.run("weft ls", **empty) == "No program is using the fabric 'empty'.\n"
    assert not list(sandbox.root.glob("run/empty*")), "it must not start a broker"


def test_a_listener_until_it_dies(sandbox):
    port = sandbox.free_port()
    server = sandbox.serve(f"rping -s -a 127.0.0.1 -p {port}", port, "rdma")
    assert entry_of(sandbox, server)["listeners"] == [
        {"port_space": "tcp", "address": "127.0.0.1", "port": port, "backlog": 3, "waiting": 0}]
    assert re.search(rf"^{server.pid} +127.0.0.1:{port} +tcp", sandbox.run("weft ls"), re.M)
    assert str(port) not in sandbox.run("weft ls", env={"WEFT_FABRIC": "another"})
    server.kill()
    wait_until(lambda: not sandbox.listing()["processes"], "the listener to go")


def test_a_connection_and_its_counters(sandbox):
    port = sandbox.free_port()
    server = sandbox.serve(f"rping -s -S 1000 -p {port}", port, "rdma")
    client = sandbox.start(f"rping -c -S 1000 -a 127.0.0.1 -p {port}")
    server.wait_until(lambda: entry_of(sandbox, server)["totals"]["writes"]["operations"] > 10,
                      "traffic")
    for side in server, client:
        side.send_signal(signal.SIGSTOP)

    ours, theirs = entry_of(sandbox, server), entry_of(sandbox, client)
    [qp], [their_qp], [connection] = ours["qps"], theirs["qps"], theirs["connections"]
    assert (qp["type"], qp["state"], qp["remote_qpn"]) == ("RC", "RTS", their_qp["qpn"])
    assert (connection["state"], connection["remote_port"]) == ("established", port)
    reads = qp["counters"]["reads"]
    assert abs(reads["bytes"] - 1000 * reads["operations"]) <= 1000 < reads["bytes"]
    assert their_qp["counters"]["served"]["bytes"] >= reads["bytes"]
    assert re.search(rf"^{server.pid} +{qp['qpn']:#x} +RC +RTS", sandbox.run("weft ls"), re.M)


def test_a_programs_name_stays_text(sandbox):
    port = sandbox.free_port()
    name = "\x1b[2J\"\n\udcff"
    program = sandbox.stage("/usr/bin/rping").rename(sandbox.prefix / "bin" / name)
    server = sandbox.serve([program, "-s", "-p", port], port, "rdma")
    assert entry_of(sandbox, server)["program"] == "\x1b[2J\"\n\ufffd"
    assert r'\x1b[2J"\x0a' in sandbox.run("weft ls")
