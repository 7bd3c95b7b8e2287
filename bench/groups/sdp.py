"""Socket programs over SDP, against TCP on loopback"""

import json
import re
from collections.abc import Callable

from harness import ProgramError

from ..lab import Lab
from ..model import Measurement, Row, Target, at_least, at_most
from ..tools import BANDWIDTH, LATENCY, own


def _run(lab: Lab, server: str, client: str, flags: str | None) -> str:
    """The client's output. PORT in either command stands for a free port."""
    port = lab.sandbox.free_port()
    serving = lab.sandbox.serve(server.replace("PORT", str(port)), port, flags=flags)
    try:
        output = lab.sandbox.run(client.replace("PORT", str(port)), flags=flags)
        if flags and not any(process["sdp"] and process["sdp"]["connections"]
                             for process in lab.sandbox.listing()["processes"]):
            raise ProgramError(f"no connection used SDP:\n{output}")
        return output
    finally:
        serving.kill()


def _number(pattern: str, output: str) -> float:
    found = re.search(pattern, output)
    if not found:
        raise ProgramError(f"no result in:\n{output}")
    return float(found[1])


def _sockperf(lab: Lab, flags: str | None) -> float:
    where = "--tcp -i 127.0.0.1 -p PORT"
    # Its table of results is sized by the rate, which the default underestimates.
    output = _run(lab, f"sockperf server {where}", f"sockperf ping-pong {where} -t 1 --mps 2000000", flags)
    return _number(r"percentile 50.000 =\s*([\d.]+)", output)


def _iperf(lab: Lab, flags: str | None) -> float:
    output = _run(lab, "iperf3 -s -B 127.0.0.1 -p PORT", "iperf3 -c 127.0.0.1 -p PORT -t 1 -J", flags)
    return float(json.loads(output)["end"]["sum_received"]["bits_per_second"]) / 8e9


def _redis(clients: int, requests: int) -> Callable[[Lab, str | None], float]:
    def take(lab: Lab, flags: str | None) -> float:
        output = _run(lab, "redis-server --bind 127.0.0.1 --port PORT --save ''",
                      f"redis-benchmark -p PORT -t get -c {clients} -n {requests} --csv", flags)
        return _number(r'"GET","([\d.]+)"', output) / 1000

    return take


def _against_tcp(name: str, unit: str, take: Callable[[Lab, str | None], float], target: Target) -> Row:
    return Row(Measurement(f"{name}, SDP", unit, lambda lab: take(lab, "--sdp")),
               Measurement(f"{name}, TCP", unit, lambda lab: take(lab, None)), target)


def _falling_back(lab: Lab) -> float:
    """The client looks for SDP, which the server does not have."""
    (lab.sandbox.home / "tcp-server.conf").write_text("use tcp server * *:*\n")
    return lab.figure("socket_setup", "us", "--sdp-config tcp-server.conf")


_TCP_SETUP = own("brief connection, TCP", "socket_setup", "us", flags=None)

ROWS = [
    _against_tcp("sockperf ping-pong", LATENCY, _sockperf, at_most(0.2)),
    _against_tcp("iperf3", BANDWIDTH, _iperf, at_least(2)),
    _against_tcp("redis GET, 1 client", "kreq/s", _redis(1, 50_000), at_least(3)),
    _against_tcp("redis GET, 50 clients", "kreq/s", _redis(50, 200_000), at_least(2)),
    # By default a run of such brief connections stays on TCP. An empty file of rules forbids that.
    Row(own("brief connection, --sdp", "socket_setup", "us", flags="--sdp"), _TCP_SETUP, at_most(5)),
    Row(own("brief connection, SDP only", "socket_setup", "us", flags="--sdp-config /dev/null"),
        _TCP_SETUP, at_most(5)),
    Row(Measurement("brief connection, falling back", "us", _falling_back), target=at_most(1000)),
]
