"""Run a command beside a SLURM of its own, on loopback: unshare -n python private_slurm.py FOLDER COMMAND..."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

folder, host = Path(sys.argv[1]), socket.gethostname().partition(".")[0]
files = {
    "StateSaveLocation": "",
    "SlurmdSpoolDir": "",
    "SlurmctldPidFile": "controller.pid",
    "SlurmdPidFile": "node.pid",
    "SlurmctldLogFile": "controller.log",
    "SlurmdLogFile": "node.log",
}
settings = {key: folder / name for key, name in files.items()} | {
    "ClusterName": "tests",
    "SlurmctldHost": f"{host}(127.0.0.1)",
    "SlurmUser": "root",
    "AuthInfo": f"socket={folder}/munge,cred_expire=10",
    "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
    "ProctrackType": "proctrack/linuxproc",
    "SelectType": "select/cons_tres",
    "SelectTypeParameters": "CR_CPU",
    "SchedulerParameters": "sched_interval=1,batch_sched_delay=0",
    "SlurmdParameters": "config_overrides",
    "MailProg": "/bin/true",
    "NodeName": f"{host} NodeAddr=127.0.0.1 CPUs=32 RealMemory=8000",
    "PartitionName": "all Nodes=ALL Default=YES",
}
(folder / "slurm.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
(folder / "key").write_bytes(os.urandom(256))
(folder / "key").chmod(0o600)
os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
# Name look-ups skip IPv4 unless the machine has an address besides 127.0.0.1.
for command in "ip link set lo up", "ip addr add 127.0.0.2/8 dev lo":
    subprocess.run(command.split(), check=True)
paths = [
    f"--{option}={folder / name}"
    for option, name in [("socket", "munge"), ("key-file", "key"), ("pid-file", "munge.pid"), ("seed-file", "seed")]
]
daemons = []
try:
    for command in ["munged", "-F", "--force", *paths], ["slurmctld", "-Dc"], ["slurmd", "-Dc"]:
        daemons.append(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        time.sleep(1)
    status = subprocess.call(sys.argv[2:])
finally:
    subprocess.call(["scancel", "--partition=all"])
    for daemon in reversed(daemons):
        daemon.terminate()
        daemon.wait()
sys.exit(status)
