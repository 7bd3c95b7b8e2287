"""What an installation must do. `scripts/test packages clone` runs this on real ones too."""

import os
import shlex
import subprocess
from pathlib import Path

from harness import perftest, wait_until

ND_EXAMPLE = Path(__file__).parents[2] / "examples/hello/nd2.cpp"


def test_programs_run(sandbox):
    port = sandbox.free_port()
    rping = f"rping -V -v -C 3 -a 127.0.0.1 -p {port}"
    _, client = sandbox.pair(f"{rping} -s", f"{rping} -c", port, "rdma")
    assert client.output.count("ping data") == 3


def test_perftest_runs(sandbox, traffic):
    perftest.run(sandbox, "ib_write_bw -n 100", env=traffic.env)
    assert traffic.operations["writes"] >= 100


def test_a_networkdirect_example_builds_and_runs_in_place(sandbox, tmp_path):
    def run(*command):
        environment = {**os.environ, "PKG_CONFIG_PATH": sandbox.build / "lib/pkgconfig",
                       "WEFT_PROVIDER": "soft"}
        return subprocess.run(command, cwd=tmp_path, env=environment, check=True, text=True,
                              stdout=subprocess.PIPE).stdout

    run("c++", ND_EXAMPLE, *shlex.split(run("pkg-config", "--cflags", "--libs", "weft-nd")))
    assert run("./a.out").startswith("hello")
    assert str(sandbox.build) in run(sandbox.build / "bin/weft", "providers")


def test_it_has_a_man_page_and_completion(sandbox):
    assert "weft run" in (sandbox.build / "share/man/man1/weft.1").read_text()
    assert (sandbox.build / "share/bash-completion/completions/weft").is_file()


def test_the_systems_rdma_core_is_not_shadowed(sandbox):
    loaded = sandbox.run("ldd /usr/bin/rping", flags=None,
                         env={"LD_LIBRARY_PATH": str(sandbox.prefix / "lib")})
    assert "libibverbs.so.1 => /" in loaded
    assert str(sandbox.prefix) not in loaded


def test_nothing_is_left_after_a_kill(sandbox):
    port = sandbox.free_port()
    server = sandbox.serve(f"rping -s -p {port}", port, "rdma")
    assert sandbox.staged_pids(), "the broker should be running"
    server.kill()
    wait_until(lambda: not sandbox.staged_pids(), "the broker to exit")
