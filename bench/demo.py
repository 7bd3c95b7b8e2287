"""What scripts/demo shows: Debian's perftest running on weft."""

import shlex
import sys
from pathlib import Path

from harness import ProgramError, Sandbox, perftest

from .report import number
from .tools import BANDWIDTH, LATENCY, perftest_figure

RUNS = [("ib_send_lat -s 8 -n 100000", LATENCY), ("ib_write_lat -s 8 -n 100000", LATENCY),
        *((f"ib_{verb}_bw -s 65536 -n 50000", BANDWIDTH) for verb in ("send", "write", "read"))]


def main(build: Path) -> None:
    with Sandbox(build) as sandbox:
        print("\n$ weft run -- ibv_devices")
        print(sandbox.run("ibv_devices"))
        print("Debian's perftest, between two processes of an ordinary user:")
        for command, unit in RUNS:
            print(f"  weft run -- {command:<32}", end="", flush=True)
            figure = perftest_figure(perftest.run(sandbox, command).output, unit)
            print(f"{number(figure):>7} {unit}")
    weft = shlex.quote(str(build / "bin/weft"))
    print(f"\nNow try it yourself, in two terminals:\n  {weft} run -- ib_write_bw\n"
          f"  {weft} run -- ib_write_bw localhost")


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]).resolve())
    except ProgramError as error:
        sys.exit(f"\n{error}\n`weft doctor` may say why.")
