"""weft has nothing to say of real programs in a normal run, but for what they really do wrong."""

import re
from pathlib import Path

import pytest

# Programs, and what is truly so of them.
TRUE_MESSAGES = [
    # It gives every QP the CQ that librdmacm made for the first, which destroying that one destroys.
    ("cmtime", r"ibv_destroy_(cq|comp_channel) fails with EBUSY"),
    ("cmtime", r"\[leak\] .* \d CQs, \d completion channels$"),
    # These destroy a CQ before its QP, and a domain before its regions, and ignore the errors.
    ("fio|qperf", r"ibv_(destroy_cq|destroy_comp_channel|dealloc_pd) fails with EBUSY|\[leak\]"),
    ("fio", r"\[unmapped\]"),
    # Without -g, they need InfiniBand.
    (r"ibv_\w+_pingpong", r"\[no-gid\]"),
    # The first never tidies up, and the second forgets a client's receive CQ.
    ("ib_atomic_lat", r"\[leak\]"),
    ("ib_send_bw", r"\[leak\] .* destroying 1 CQ$"),
    # Debian allows 8 MiB.
    (r"dtest|dapltest|fi_pingpong|ib_\w+|mpi_check|ucx_perftest", r"\[memlock\]"),
    # A registration cache learns of an munmap afterwards.
    ("mpi_check|ucx_perftest", r"\[unmapped\]"),
]


@pytest.fixture(scope="session", autouse=True)
def audit(request, shared_sandbox):
    if request.config.getoption("--audit"):
        # Not `weft run --strict`, which would fail the programs for their true findings.
        shared_sandbox.launcher = ["env", "WEFT_STRICT=1"]
        shared_sandbox.environment["WEFT_LOG"] = "off"  # The journal has them.


@pytest.fixture(scope="module", autouse=True)
def only_true_messages(shared_sandbox):
    yield
    untrue = set()
    for journal in Path(shared_sandbox.environment["WEFT_RUNTIME_DIR"]).glob("*.journal*"):
        for line in journal.read_text(errors="replace").splitlines():
            *_, program, message = line.split("\t")
            if not any(re.fullmatch(programs, program) and re.search(pattern, message)
                       for programs, pattern in TRUE_MESSAGES):
                untrue.add(f"{program}: {message}")
    assert not untrue, "\n".join(sorted(untrue))
