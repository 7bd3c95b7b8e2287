"""`weft doctor` notices each handicap, and weft still works under those that it calls limits."""

import re

import pytest

from harness import perftest


def examine(sandbox, handicap="", **how):
    """Returns the exit status, the verdict on each subject, and the whole report."""
    sandbox.stage("tests/forbid_calls")
    doctor = sandbox.start(f"{handicap} weft doctor", flags=None, **how)
    status = doctor.wait()
    rows = re.findall(r"^(ok|limited|BROKEN) +(.{15})", doctor.output, re.M)
    return status, {subject.strip(): verdict for verdict, subject in rows}, doctor.output


def test_a_healthy_machine(sandbox):
    status, verdicts, report = examine(sandbox)
    assert status == 0, report
    for subject in "libraries", "directory", "broker", "shared memory":
        assert verdicts[subject] == "ok", report


@pytest.mark.parametrize("handicap, subject, remedy", [
    ("forbid_calls process_vm errno", "process_vm", "seccomp|ptrace_scope"),
    ("forbid_calls process_vm kill", "process_vm", "--transport ring"),
    ("prlimit --nofile=100", "limits", "ulimit -n"),
    ("prlimit --fsize=1000000", "limits", "ulimit -f"),
    ("sh -c 'exec taskset -c $(cut -d\" \" -f39 /proc/self/stat) \"$@\"' -", "cores", "second core"),
])
def test_limits(sandbox, handicap, subject, remedy):
    _, verdicts, report = examine(sandbox, handicap)
    assert verdicts[subject] != "ok", report
    assert re.search(f"to mend: .*({remedy})", report), report


def test_no_shared_memory(sandbox):
    status, verdicts, report = examine(sandbox, "forbid_calls memfd errno")
    assert (status, verdicts["shared memory"]) == (1, "BROKEN"), report


def test_a_runtime_directory_that_others_can_write(sandbox):
    folder = sandbox.make_folder("open")
    folder.chmod(0o777)
    status, verdicts, report = examine(sandbox, env={"WEFT_RUNTIME_DIR": str(folder)})
    assert (status, verdicts["directory"]) == (1, "BROKEN"), report
    assert "chmod 700" in report


@pytest.mark.parametrize("program, refusal, flags", [
    ("ib_write_bw", "errno", ""), ("ib_read_bw", "errno", ""),
    ("ib_write_bw", "kill", "--transport ring")])
def test_weft_works_without_process_vm(sandbox, program, refusal, flags):
    sandbox.stage("tests/forbid_calls")
    client = perftest.run(sandbox, f"forbid_calls process_vm {refusal} {program} -n 100", flags=flags)
    assert perftest.results(client.output)[0]["#iterations"] == 100
