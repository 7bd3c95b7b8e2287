"""Every perftest program, with each option that perftest allows it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import perftest

pytestmark = pytest.mark.usefixtures("only_true_messages")

ALL = [f"ib_{verb}_{kind}" for verb in ("send", "write", "read", "atomic") for kind in ("lat", "bw")]


def those(*words):
    return [program for program in ALL if any(word in program for word in words)]


PROGRAMS_BY_OPTION = {
    "-a": those("send", "write", "read"),
    "": ALL,
    "-R": ALL,
    "-e": those("send", "read", "atomic"),
    "-b": those("bw"),
    "-q 8": those("bw"),
    "--use-srq": those("send"),
    "-c UC": those("send", "write"),
    "-c UD": those("send"),
    "-A CMP_AND_SWAP": those("atomic"),
}
COMMANDS = [f"{program} {option}".strip()
            for option, programs in PROGRAMS_BY_OPTION.items() for program in programs]


def iterations(command):
    if "-a" in command.split():
        return 5
    # Latency tests spin, so on a busy machine each exchange can take a whole time slice.
    return 20 if "_lat" in command else 200


def run(sandbox, command):
    # Reporting in cycles spares a quarter of a second of clock calibration for each size.
    units = "-C" if command.endswith("_lat -a") else ""
    return perftest.run(sandbox, f"{command} {units} -n {iterations(command)}")


@pytest.fixture(scope="module")
def runs(request, shared_sandbox):
    """The runs overlap, which keeps both cores busy and makes start-up races show."""
    chosen = [item.callspec.params["command"] for item in request.session.items
              if item.module is request.module]
    with ThreadPoolExecutor(4) as pool:
        yield {command: pool.submit(run, shared_sandbox, command) for command in chosen}


@pytest.mark.parametrize("command", COMMANDS)
def test_reports_every_size(runs, command):
    client = runs[command].result()
    rows = perftest.results(client.output)
    if "-a" in command.split():
        assert [row["#bytes"] for row in rows] == [2 ** power for power in range(1, 24)]
    else:
        assert len(rows) == 1, client.output
    queue_pairs = 8 if "-q 8" in command else 1
    assert {row["#iterations"] for row in rows} == {iterations(command) * queue_pairs}
