"""The suite as a container would run it: as an ordinary user, with process_vm_* forbidden."""

import re

from harness.process import wait_until

ONE_SIDED = ":".join(["RcTransfer*", "RemoteAccess.*", "Region.*", "OnDemand.*", "*Window*", "Uc*",
                      "PeerDeath.*", "Threads.*", "Fork.*", "Hardship.*"])


def test_it_passes_and_leaves_no_process(sandbox):
    sandbox.stage("tests/forbid_calls")
    sandbox.stage("tests/conformance_suite")
    output = sandbox.start(
        f"forbid_calls process_vm errno conformance_suite --gtest_filter={ONE_SIDED}").finish(200)
    assert int(re.search(r"PASSED +\] (\d+) tests", output)[1]) > 100
    wait_until(lambda: not sandbox.staged_pids(), "the broker to exit")
