"""Message rate and bandwidth on one host"""

from ..model import KIB, MIB, Row, at_least
from ..tools import RATE, perf, ucx

ROWS = [
    *(Row(perf(f"ib_{verb}_bw", 8, RATE), ucx("tag_bw", 8, RATE), at_least(1.0))
      for verb in ("send", "write")),
    *(Row(perf(f"ib_{verb}_bw", size), ucx("tag_bw", size), at_least(1.5))
      for size in (64 * KIB, MIB) for verb in ("send", "write", "read")),
]
