"""Latency and bandwidth against message size"""

from ..model import MIB, Row
from ..tools import perf, ucx

SIZES = [8 << shift for shift in (0, 3, 6, 9, 11, 13, 15)] + [MIB]

ROWS = [Row(perf(f"ib_{verb}_{kind}", size), ucx(f"tag_{kind}", size))
        for kind in ("lat", "bw") for size in SIZES for verb in ("send", "write", "read")]
