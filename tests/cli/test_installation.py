"""What an installation must do. `scripts/test install` also runs this on one that was moved."""

from harness import wait_until


def test_programs_run(sandbox):
    port = sandbox.free_port()
    rping = f"rping -V -v -C 3 -a 127.0.0.1 -p {port}"
    _, client = sandbox.pair(f"{rping} -s", f"{rping} -c", port, "rdma")
    assert client.output.count("ping data") == 3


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
