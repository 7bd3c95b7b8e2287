"""Open MPI over UCX and over libfabric, with the options that docs/compatibility.md gives."""

import os

import pytest

pytestmark = pytest.mark.usefixtures("only_true_messages")

OPTIONS = {
    "ucx": "--mca pml ucx --mca osc ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"
           " -x UCX_TLS=rc_verbs,ud_verbs,self",
    "libfabric": "--mca pml cm --mca mtl ofi --mca osc pt2pt"
                 " --mca mtl_ofi_provider_include 'verbs;ofi_rxm'",
}
COMMON = "mpirun --oversubscribe --bind-to none --mca btl self --mca mpi_yield_when_idle 1 -x WEFT_LOG"
RANKS = 4
# Each rank sends, puts and gets an array of 400,000 bytes.
LEAST_BYTES = RANKS * 3 * 400_000


def run_job(sandbox, traffic, host, options, flags=""):
    program = " ".join([*sandbox.launcher, str(sandbox.stage("tests/mpi_check"))])
    output = sandbox.run(f"{COMMON} -np {RANKS} {options} {sandbox.weft} run {flags} -- {program}",
                         flags=None, host=host, env={**traffic.env, "TMPDIR": str(sandbox.home)})
    assert output.count(f"of {RANKS} is right") == RANKS, output
    assert traffic.bytes_moved >= LEAST_BYTES


@pytest.mark.parametrize("library", OPTIONS)
def test_one_host(sandbox, traffic, hosts, library):
    run_job(sandbox, traffic, hosts[0], OPTIONS[library])


@pytest.mark.parametrize("library", OPTIONS)
def test_two_hosts(sandbox, traffic, hosts, library):
    # In place of ssh, a shell on the second host reads its command from a pipe.
    folder = sandbox.make_folder(f"remote-{library}")
    os.mkfifo(folder / "commands")
    (folder / "commands").chmod(0o666)
    agent = folder / "agent"
    agent.write_text(f'#!/bin/sh\nshift\nprintf "%s\\n" "$*" >{folder}/commands\n')
    agent.chmod(0o755)
    sandbox.start(["sh", folder / "commands"], flags=None, host=hosts[1], env={"TMPDIR": str(folder)})

    slots = ",".join(f"{host.address}:{RANKS // 2}" for host in hosts)
    run_job(sandbox, traffic, hosts[0], f"{OPTIONS[library]} -H {slots} --mca plm_rsh_agent {agent}",
            flags=f"--net {hosts[0].interface}")
