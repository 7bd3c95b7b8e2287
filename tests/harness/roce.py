"""Reading what a program did over RoCE."""

import re

from .process import Process, ProgramError

# The environment in which a program prints its counters as it exits.
REPORTING = {"WEFT_LOG": "debug"}


def totals(process: Process) -> dict[str, int]:
    found = re.search(r"RoCE totals: (.*)", process.output)
    if not found:
        raise ProgramError(f"no RoCE totals were printed\n{process.describe()}")
    return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", found[1])}
