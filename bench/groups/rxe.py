"""Beside the kernel's Soft-RoCE, both inside one emulated two-CPU guest"""

import os
import shlex
import subprocess
from pathlib import Path

from harness import ProgramError

from ..lab import Lab, Unavailable
from ..model import KIB, Measurement, Row, at_least, at_most
from ..tools import BANDWIDTH, LATENCY, perftest_figure

RXE_LAB = Path(__file__).parents[2] / "tests/tools/rxe-lab"


def rxe_lab(*arguments: str) -> str:
    settings = {"RXE_LAB_NAME": f"weft-bench-{os.getpid()}", "RXE_LAB_CPUS": "2",
                "RXE_LAB_MTU": "9000"}
    done = subprocess.run(["timeout", "600", RXE_LAB, *arguments], env={**os.environ, **settings},
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        raise ProgramError(f"rxe-lab {shlex.join(arguments)}\n{done.stdout}")
    return done.stdout


def boot(lab: Lab) -> None:
    if os.geteuid() != 0:
        raise Unavailable("rxe-lab needs root")
    lab.cleanup.callback(rxe_lab, "down")
    rxe_lab("up")
    rxe_lab("guest", "cp", "-a", f"/run/host{lab.sandbox.prefix}", "/tmp/weft")


def in_guest(command: str, size: int, unit: str, on_weft: bool) -> Measurement:
    run = f"{command} -F -s {size} -n {2000 if unit == LATENCY else 500}"
    run = f"/tmp/weft/bin/weft run -- {run}" if on_weft else f"{run} -x 1"

    def take(lab: Lab) -> float:
        lab.once("guest", lambda: boot(lab))
        script = (f"{run} >/dev/null & until ss -Hlnt sport 18515 | grep -q .; do sleep 0.2; done;"
                  f" {run} 127.0.0.1 && wait $!")
        return perftest_figure(rxe_lab("guest", "sh", "-c", script), unit)

    return Measurement(f"{command}, emulated" if on_weft else "Soft-RoCE", unit, take, size)


ROWS = [
    Row(in_guest(command, size, unit, True), in_guest(command, size, unit, False), target)
    for command, size, unit, target in [("ib_send_lat", 8, LATENCY, at_most(0.33)),
                                        ("ib_write_bw", 64 * KIB, BANDWIDTH, at_least(3))]
]
