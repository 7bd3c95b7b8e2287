"""NetworkDirect and WinVerbs in virtual partitions, with the faults of `weft fault`."""

import re

import pytest

APIS = ["Nd1", "Nd2", "WinVerbs"]
ENDLESS = "write bandwidth 10.9.0.2 7000 8 4000000000"


@pytest.fixture(scope="module", autouse=True)
def partitions(shared_sandbox):
    for name, number in ("a", 1), ("b", 2):
        shared_sandbox.run(f"weft partition create {name} --address 10.9.0.{number} --address fd09::{number}",
                           flags=None)


@pytest.fixture(autouse=True)
def healthy(sandbox, partitions):
    sandbox.run("weft fault clear", flags=None)


def inside(partition, **settings):
    return {"flags": None, "env": {"WEFT_PROVIDER": "soft", "WEFT_PARTITION": partition, **settings}}


def start_cases(sandbox, cases, **how):
    program = sandbox.stage("tests/api_tests")
    return sandbox.start(f"{program} --gtest_brief=1 --gtest_also_run_disabled_tests --gtest_filter={cases}", **how)


def test_every_case_holds_in_a_partition(sandbox):
    start_cases(sandbox, "-DISABLED_Half.*:OtherProcess.*", **inside("a", WEFT_LOG="off")).finish()


@pytest.mark.parametrize("api", APIS)
def test_partitions_connect(sandbox, api):
    program = sandbox.stage("tests/api_tests")
    half = f"{program} --gtest_also_run_disabled_tests --gtest_filter=DISABLED_Half."
    server = sandbox.start(f"{half}Server", **inside("b", API=api))
    server.wait_for_output(" is listening")
    port = re.search(r"port (\d+) is listening", server.output)[1]
    sandbox.run(f"{half}Client", **inside("a", API=api, SERVER=f"10.9.0.2 {port}"))
    server.finish()


@pytest.mark.parametrize("fault, status", [("cut a b", "c00000b5"), ("remove a", "c0000120|c00002b6")])
def test_a_fault_ends_a_stream(sandbox, fault, status):
    sandbox.serve("ndperf serve 10.9.0.2 7000", 7000, "rdma", **inside("b"))
    client = sandbox.start(f"ndperf {ENDLESS}", **inside("a"))
    client.wait_until(lambda: not any(each["listeners"] for each in sandbox.listing()["processes"]),
                      "a connection")
    sandbox.run(f"weft fault {fault}", flags=None)
    assert client.wait() == 1
    assert re.search(status, client.output), client.output
