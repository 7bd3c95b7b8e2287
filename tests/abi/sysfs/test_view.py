"""The device's entries in /sys and /dev, as ordinary tools see them."""

import os

import pytest

CLASS = "/sys/class/infiniband"
DEVICE = f"{CLASS}/weft0"


@pytest.mark.parametrize("command, output", [
    (f"ls {CLASS}", "weft0"),
    (f"sh -c 'echo {CLASS}/*'", DEVICE),
    (f"ls {DEVICE}/device/net/", "lo"),
    (f"cat {DEVICE}/ports/1/gid_attrs/types/0", "RoCE v2"),
    (f"cat {CLASS}//weft0/ports/1/gid_attrs/ndevs/0", "lo"),
    (f"sed -n 1p {DEVICE}/ports/1/gids/0", "0000:0000:0000:0000:0000:ffff:7f00:0001"),
    (f"find {CLASS} -name state", f"{DEVICE}/ports/1/state"),
    (f"python3 -c 'print(open(\"{DEVICE}/ports/1/state\").read())'", "4: ACTIVE"),
])
def test_readers(sandbox, command, output):
    assert sandbox.run(command).strip() == output


def test_it_agrees_with_the_verbs(sandbox):
    assert sandbox.run(f"cat {DEVICE}/node_guid").strip() in sandbox.run("ibv_devinfo")


def test_a_long_listing_has_no_complaint(sandbox):
    assert "ls:" not in sandbox.run(f"ls -lR {CLASS}")


def test_it_is_read_only(sandbox):
    for name in "node_guid", "new":
        writer = sandbox.start(f"sh -c 'echo x >{DEVICE}/{name}'")
        assert writer.wait() != 0 and "Permission denied" in writer.output


@pytest.mark.parametrize("path", [f"{CLASS}/weft00", f"{CLASS}x", "/dev/infiniband/rdma_cm",
                                  "/sys/class/net", "/dev/zero", "/nowhere"])
def test_other_paths_are_untouched(sandbox, path):
    assert (sandbox.start(["test", "-e", path]).wait() == 0) == os.path.exists(path)


def test_a_new_file_gets_its_mode(sandbox):
    sandbox.run(["python3", "-c", "import os; os.umask(0); os.open('made', os.O_CREAT, 0o641)"])
    assert (sandbox.home / "made").stat().st_mode & 0o777 == 0o641


def test_each_host_sees_its_own_interface(sandbox, hosts):
    host = hosts[0]
    output = sandbox.run(f"ls {DEVICE}/device/net", flags=f"--net {host.interface}", host=host)
    assert output.strip() == host.interface


def test_it_stands_aside_for_the_systems_libibverbs(sandbox):
    view = sandbox.prefix / "lib/weft/libweft-sysfs.so"
    program = sandbox.start(f"env LD_PRELOAD=libibverbs.so.1:{view} ibv_devices", flags=None)
    program.wait()
    assert "weft0" not in program.output
