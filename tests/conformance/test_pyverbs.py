"""rdma-core's own test suite, unchanged, as Debian's python3-pyverbs ships it."""

import gzip
import re
from pathlib import Path

SUITE = Path("/usr/share/doc/rdma-core/tests")
FEWEST_PASSES = 135

# Any other skip means that weft has stopped offering a feature.
TRUE_REASONS = re.compile("|".join([
    # Another vendor's device, or other hardware.
    "non EFA device", "non MLX5 device", "not an MLX5 device", "PCI device must be passed",
    "Converting timestamp to nanoseconds", "cuda", "/dev/dri/", "no huge pages",
    # What docs/compatibility.md lists as unsupported. The extended CQ is one for tag matching.
    "QP type 8", "Raw Packet QP", "Extended CQ is not supported", "imports? ", "Importing a device",
    "dma-buf",
    # Tests of raw packet QPs, which give up sooner for an ordinary user.
    "by root on Ethernet link layer",
]))


def unpack_suite(folder):
    for file in SUITE.glob("*.py*"):
        text = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        copy = folder / file.name.removesuffix(".gz")
        copy.write_bytes(text)
        copy.chmod(0o644)


def test_pyverbs(sandbox):
    folder = sandbox.make_folder("tests")
    unpack_suite(folder)
    output = sandbox.start(["/usr/bin/python3", folder / "run_tests.py", "--dev", "weft0", "-v"]).finish(280)

    ran = int(re.search(r"^Ran (\d+) tests", output, re.MULTILINE)[1])
    skipped = int(re.search(r"^OK \(skipped=(\d+)\)$", output, re.MULTILINE)[1])
    reasons = re.findall(r"skipped ['\"](.*)['\"]$", output, re.MULTILINE)
    print(f"pyverbs: {ran - skipped} passed, {skipped} skipped")
    assert len(reasons) == skipped
    assert [reason for reason in reasons if not TRUE_REASONS.search(reason)] == []
    assert ran - skipped >= FEWEST_PASSES
