"""weft's own count of what programs moved, to prove that their data did not go some other way."""

import re
from collections import Counter

from .sandbox import Sandbox


class Traffic:
    """Pass `env` to the programs. Each logs its totals when it closes the device or exits."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._log = sandbox.home / "traffic.log"
        self._log.unlink(missing_ok=True)
        self.env = {"WEFT_LOG": f"debug:{self._log}"}

    def _sum(self, column: int) -> Counter[str]:
        totals: Counter[str] = Counter()
        lines = re.findall(r"traffic of pid (\d+): (.*)", self._log.read_text(errors="replace"))
        for line in dict(lines).values():  # The last of each process.
            for entry in re.findall(r"(\w+) (\d+) \((\d+) B\)", line):
                totals[entry[0]] += int(entry[column])
        return totals

    @property
    def operations(self) -> Counter[str]:
        """By kind: sends, writes, reads, atomics, received and served."""
        return self._sum(1)

    @property
    def bytes(self) -> Counter[str]:
        return self._sum(2)

    @property
    def bytes_moved(self) -> int:
        return sum(self.bytes[kind] for kind in ("sends", "writes", "reads"))
