"""Fixtures for every pytest file. `weft_pytest` in cmake/Testing.cmake registers such a file."""

from pathlib import Path

import pytest

from harness import Network, Sandbox, Traffic


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default=Path(__file__).parent.parent / "build",
                     help="weft's build tree")
    parser.addoption("--audit", action="store_true", help="run tests/programs with --strict's checks")


@pytest.fixture(scope="session")
def shared_sandbox(request):
    with Sandbox(request.config.getoption("--build").resolve()) as sandbox:
        yield sandbox


@pytest.fixture
def sandbox(shared_sandbox):
    """Ends the test's programs after it."""
    yield shared_sandbox
    shared_sandbox.stop_programs()


@pytest.fixture
def traffic(sandbox):
    return Traffic(sandbox)


@pytest.fixture(scope="module")
def hosts():
    """Two hosts that can reach each other and nothing else."""
    if not Network.available():
        pytest.skip("network namespaces need root")
    with Network(2) as network:
        yield network.hosts
