import itertools

import pytest

SERIAL = itertools.count()


@pytest.fixture(autouse=True)
def own_fabric(sandbox):
    """Partitions and failures outlive their programs, so each test gets a new fabric."""
    sandbox.environment["WEFT_FABRIC"] = f"cluster-{next(SERIAL)}"


@pytest.fixture
def weft(sandbox):
    """Runs the command, checks its exit status, and returns its output."""
    def run(words, status=0):
        command = sandbox.start(f"weft {words}", flags=None)
        assert command.wait() == status, command.describe()
        return command.output
    return run


@pytest.fixture
def two_nodes(weft):
    weft("partition create a --address 10.9.0.1")
    weft("partition create b --address 10.9.0.2")
