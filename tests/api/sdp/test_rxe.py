"""SDP on the kernel's Soft-RoCE, through the system's rdma-core."""

import os
import subprocess
from pathlib import Path

import pytest

from api.sdp.counters import totals

RXE_LAB = Path(__file__).parents[2] / "tools/rxe-lab"
SIZE = 3_000_000


@pytest.fixture
def guest():
    if os.geteuid() != 0:
        pytest.skip("rxe-lab needs root")
    environment = {**os.environ, "RXE_LAB_NAME": f"weft-sdp-{os.getpid()}"}

    def lab(*words):
        done = subprocess.run([RXE_LAB, *words], env=environment, cwd="/", text=True, timeout=240,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
        assert done.returncode == 0, done.stdout
        return done.stdout

    try:
        lab("up")
        yield lambda script: lab("guest", "sh", "-ec", script)
    finally:
        lab("down")


def test_a_transfer_on_the_kernels_device(sandbox, guest):
    # The emulated machine is slow, so the rules forbid the bytes to go ahead by TCP.
    run = f"/run/host{sandbox.weft} run --sdp-config /dev/null --"
    output = guest(f"""
        cd /tmp; export WEFT_PROVIDER=system WEFT_LOG=info
        head -c {SIZE} /dev/urandom > sent
        {run} socat -u TCP-LISTEN:7000,bind=10.77.0.2 CREATE:received &
        until ss -Hlnt sport 7000 | grep -q .; do kill -0 $!; sleep 0.1; done
        {run} socat -u OPEN:sent TCP:10.77.0.2:7000
        wait $!
        cmp sent received""")
    assert "provider system" in output
    assert totals(output)["connections"] == 2 and totals(output)["received"] > SIZE / 2, output
