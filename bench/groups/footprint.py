"""What weft costs when little is going on"""

import contextlib
import time
from pathlib import Path

from harness import Process, wait_until

from ..lab import Lab
from ..model import Measurement, Row, at_most


def start_sleepers(lab: Lab) -> Process:
    sleepers = lab.sandbox.start([lab.program("verbs_scale"), "sleep"])
    sleepers.wait_for_output("asleep")
    return sleepers


def cpu_nanoseconds(lab: Lab) -> int:
    """Of every thread in the sandbox, the broker's too."""
    total = 0
    for pid in lab.sandbox.staged_pids():
        with contextlib.suppress(OSError):
            for task in Path(f"/proc/{pid}/task").iterdir():
                total += int((task / "schedstat").read_text().split()[0])
    return total


def waiting_cpu_percent(lab: Lab) -> float:
    start_sleepers(lab)
    used, started = cpu_nanoseconds(lab), time.monotonic_ns()
    time.sleep(1)
    return 100 * (cpu_nanoseconds(lab) - used) / (time.monotonic_ns() - started)


def opening(unit: str) -> Measurement:
    def take(lab: Lab) -> float:
        start_sleepers(lab)  # They keep a broker running.
        return lab.figure("verbs_scale open", unit)

    return Measurement("opening the device", unit, take)


def seconds_to_vanish(lab: Lab) -> float:
    """Shared memory is all memfds, so it goes with the last process."""
    start_sleepers(lab).kill()
    killed = time.monotonic()
    wait_until(lambda: not lab.sandbox.staged_pids(), "the broker to exit", seconds=30)
    return time.monotonic() - killed


ROWS = [
    Row(Measurement("CPU of two sleepers on channels", "%", waiting_cpu_percent), None, at_most(1)),
    Row(opening("ms"), None, at_most(10)),
    Row(opening("MiB"), None, at_most(10)),
    Row(Measurement("SIGKILL until nothing is left", "s", seconds_to_vanish), None, at_most(5)),
]
