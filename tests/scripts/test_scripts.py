"""The checks of scripts/test can fail, and its count is true."""

import subprocess
import sys
from pathlib import Path

import pytest

LIB = Path(__file__).parents[2] / "scripts/lib"


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize("file, header, allowed", [
    ("src/engine/a.h", "os/b.h", True),
    ("src/os/a.h", "engine/b.h", False),
    ("src/api/nd/a.h", "api/common/b.h", True),
    ("src/api/nd/a.h", "engine/b.h", False),
    ("src/api/nd/a.h", "api/sdp/b.h", False),
    ("src/os/a.h", "../engine/b.h", False),
    ("src/stray/a.h", "os/b.h", False),
    ("include/a.h", "os/b.h", False),
])
def test_include_direction(tmp_path, file, header, allowed):
    for path, text in (tmp_path / file, f'#include "{header}"\n'), (tmp_path / "src" / header, ""):
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    check = run(sys.executable, LIB / "check_includes.py", cwd=tmp_path)
    assert (check.returncode == 0, file not in check.stdout) == (allowed, allowed), check.stdout


@pytest.mark.parametrize("command, counts", [
    ("true", "1 0 0"),
    ("false", "0 1 0"),
    ('sh -c "exit 77"', "0 0 1"),
    ("no-such-program", "0 1 0"),
    ('printf "[  PASSED  ] 5 tests.\\n[  SKIPPED ] 1 test, listed below:\\n"', "5 0 1"),
    ('sh -c "echo 2 failed, 3 passed, 4 skipped, 1 error in 0.5s && false"', "3 3 4"),
    ('sh -c "echo 3 passed in 0.5s && false"', "3 1 0"),
    ("echo 4 skipped in 0.5s", "0 0 4"),
])
def test_counting(tmp_path, command, counts):
    (tmp_path / "CTestTestfile.cmake").write_text(
        f"add_test(one {command})\nset_tests_properties(one PROPERTIES SKIP_RETURN_CODE 77)\n")
    run("ctest", "--output-junit", "report.xml", cwd=tmp_path)
    assert run(sys.executable, LIB / "count_tests.py", "report.xml", cwd=tmp_path).stdout.strip() == counts


def test_a_step_fails_at_its_first_error_and_the_rest_still_run(tmp_path):
    script = (f"source '{LIB}/steps.sh'; step_bad() {{ false; true; }}; step_good() {{ true; }};"
              " run_steps bad good")
    steps = run("bash", "-c", script, cwd=tmp_path)
    assert (steps.returncode, steps.stdout.splitlines()[-1]) == (1, "1 passed, 1 failed, 0 skipped")
