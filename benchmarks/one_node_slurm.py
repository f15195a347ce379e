"""A private Slurm of one node, on loopback, that lives in a folder and ends with its context."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

PATH = f"{os.environ['PATH']}:/usr/sbin"
# The node claims more cores than it has, so that jobs which only wait can run side by side.
CONFIG = """
ClusterName=fairtrial
SlurmctldHost={node}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
MailProg=/bin/true
KillWait=5
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName={node} NodeAddr=127.0.0.1 CPUs=32 RealMemory=64000
PartitionName=main Nodes={node} Default=YES MaxTime=60 State=UP
"""


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def one_node_slurm(folder: Path) -> Iterator[None]:
    if not all(shutil.which(name, path=PATH) for name in ("munged", "slurmctld", "slurmd", "sbatch")):
        sys.exit("This needs Slurm. On Debian: apt-get install slurmctld slurmd slurm-client munge")
    for name in ("state", "spool"):
        (folder / name).mkdir(parents=True)
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    node, ports = socket.gethostname().partition(".")[0], [_free_port(), _free_port()]
    (folder / "slurm.conf").write_text(CONFIG.format(node=node, ports=ports, user=getpass.getuser(), folder=folder))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munged = ["munged", "--foreground", "--force", *(f"--{flag}={folder}/munge.{end}" for flag, end in files.items())]
    with ExitStack() as stack:
        for command in (munged, ["slurmctld", "-D"], ["slurmd", "-D"]):
            log = stack.enter_context((folder / f"{command[0]}.log").open("w"))
            daemon = stack.enter_context(
                subprocess.Popen(command, env=os.environ | {"PATH": PATH}, stdout=log, stderr=log)
            )
            stack.callback(daemon.terminate)
            time.sleep(1)
        stack.callback(subprocess.run, ["scancel", "--partition=main"])
        for _ in range(30):
            if "idle" in subprocess.run(["sinfo", "--noheader"], capture_output=True, text=True).stdout:
                break
            time.sleep(1)
        else:
            sys.exit("Slurm did not start:\n" + "".join(log.read_text()[-1500:] for log in folder.glob("*.log")))
        yield
