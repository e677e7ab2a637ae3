"""A real one-node Slurm on a test host, from Debian's packages. Its files are all on that host."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from benchmarks.testbed.hosts import Host, require_programs, wait_until

_PACKAGES = {"munged": "munge", "slurmctld": "slurm-wlm", "slurmd": "slurm-wlm", "sbatch": "slurm-wlm"}
_CONFIGURATION = """\
ClusterName=testbed
SlurmctldHost={name}({address})
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
KillWait=5
NodeName={name} NodeAddr={address} CPUs={cores} RealMemory={megabytes}
PartitionName=main Nodes={name} Default=YES DefMemPerCPU={megabytes_per_core}
"""


@contextmanager
def slurm(host: Host, cores: int | None = None) -> Iterator[dict[str, str]]:
    """Yields the environment for `sbatch` on this host, once its node in the partition `main` is idle.

    The node offers `cores`, which may be more than the machine has. Jobs are cancelled at the end.
    """
    require_programs(_PACKAGES)
    cores, megabytes = cores or os.cpu_count() or 1, psutil.virtual_memory().total // 2**20
    with ExitStack() as stack:
        files = Path(tempfile.mkdtemp(prefix="slurm-", dir=host.path("/tmp")))
        stack.callback(shutil.rmtree, files)
        files.chmod(0o755)  # munged requires that all users can reach its socket
        folder = f"/tmp/{files.name}"
        (files / "munge.key").touch(0o600)
        (files / "munge.key").write_bytes(os.urandom(128))
        configuration = _CONFIGURATION.format(
            name=host.name,
            address=host.address,
            folder=folder,
            cores=cores,
            megabytes=megabytes,
            megabytes_per_core=megabytes // cores,
        )
        host.write(f"{folder}/slurm.conf", configuration)
        # No cgroups are used, but slurmd loads a plug-in for them, and finds none to detect on a test host.
        host.write(f"{folder}/cgroup.conf", "CgroupPlugin=cgroup/v1\n")
        (files / "spool").mkdir()
        env = {"SLURM_CONF": f"{folder}/slurm.conf"}

        munged = ["munged", "--foreground", f"--socket={folder}/munge.socket"]
        munged += [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        for command, ready in (
            (munged, "work thread"),
            (["slurmctld", "-D"], "Running as primary controller"),
            (["slurmd", "-D"], "slurmd started"),
        ):
            daemon = host.start(command, env)
            stack.callback(daemon.stop)
            daemon.wait_for(ready)
        wait_until(lambda: host.run(["sinfo", "--noheader", "--format=%T"], env) == "idle\n", "an idle node")
        stack.callback(_cancel_jobs, host, env)
        yield env


def _cancel_jobs(host: Host, env: dict[str, str]) -> None:
    host.run(["scancel", "--partition=main"], env)
    wait_until(lambda: not host.run(["squeue", "--noheader"], env), "Slurm's jobs to end")
