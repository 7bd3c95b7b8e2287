"""weft has nothing to say of real programs in a normal run, but for what they really do wrong."""

import re
from pathlib import Path

# Programs, and what is truly so of them.
TRUE_MESSAGES = [
    # It gives every QP the CQ that librdmacm made for the first, which destroying that one destroys.
    ("cmtime", r"ibv_destroy_(cq|comp_channel) fails with EBUSY"),
    ("cmtime", r"\[leak\] .* destroying \d CQs$"),
    # These destroy a CQ before its QP, and a domain before its regions, and ignore the errors.
    ("fio|qperf", r"ibv_(destroy_cq|destroy_comp_channel|dealloc_pd) fails with EBUSY"),
    ("fio", r"\[unmapped\]|\[leak\] .* destroying (1 QP, )?1 CQ, \d+ memory regions$"),
    ("qperf", r"\[leak\] .* destroying (1 protection domain|1 QP, 1 CQ)$"),
    # Without -g or -cm1, they need InfiniBand.
    (r"ibv_\w+_pingpong|qperf", r"\[no-gid\]"),
    # The first never tidies up, and the second forgets a client's receive CQ.
    ("ib_atomic_lat", r"\[leak\] .* destroying \d QPs?, \d CQs?, \d memory regions?$"),
    ("ib_send_bw", r"\[leak\] .* destroying 1 CQ$"),
    # Debian allows 8 MiB.
    (r"dtest|dapltest|fi_pingpong|ib_\w+|mpi_check|ucx_perftest", r"\[memlock\]"),
    # A registration cache learns of an munmap afterwards.
    ("mpi_check|ucx_perftest", r"\[unmapped\]"),
]


def untrue_messages(runtime_directory):
    untrue = set()
    for journal in Path(runtime_directory).glob("*.journal*"):
        for line in journal.read_text(errors="replace").splitlines():
            *_, program, message = line.split("\t")
            if not any(re.fullmatch(programs, program) and re.search(pattern, message)
                       for programs, pattern in TRUE_MESSAGES):
                untrue.add(f"{program}: {message}")
    return sorted(untrue)
