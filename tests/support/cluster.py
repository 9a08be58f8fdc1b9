"""A real scheduler, in network, PID and mount namespaces of its own. It has only a loopback and its
own /etc and /dev/shm, so it can neither reach nor disturb a scheduler that is on the machine."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import textwrap
from pathlib import Path

from harness import BUILD, PRELUDE, ROOT, wait_until

USER = 61003

MODEST_JOB = """
    import time
    start(); assert alloc(GIB); print("holding", flush=True)
    while not os.path.exists("go"): time.sleep(0.1)
    assert alloc(GIB); print("finished with", info()[1] // MIB)
"""


class Cluster:
    def __init__(self, folder, pid):
        self.folder, self.pid, self.scripts = folder, pid, 0
        self.home = folder / "home"
        self.share = folder / "vramcap/share/vramcap"
        self.env = {
            "PATH": f"{folder}/vramcap/bin:/usr/sbin:/usr/bin:/bin",
            "HOME": str(self.home),
            "SGE_ROOT": f"{folder}/root",
            "SGE_CELL": "default",
            "SGE_QMASTER_PORT": "16444",
            "SGE_EXECD_PORT": "16445",
            "SLURM_CONF": f"{folder}/slurm.conf",
        }

    def root(self, *command, check=True):
        enter = ["nsenter", "-t", self.pid, "-n", "-p", "-m", f"--wd={self.home}"]
        # To a file, since daemons would keep a pipe open.
        with tempfile.TemporaryFile("w+") as out:
            words = [str(word) for word in [*enter, *command]]
            done = subprocess.run(
                words, env=self.env, stdin=subprocess.DEVNULL, stdout=out, stderr=out, timeout=240
            )
            out.seek(0)
            text = out.read()
        assert not (check and done.returncode), text
        return text

    def user(self, *command, **options):
        return self.root(
            "setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups", *command, **options
        )

    def set_policy(self, more=""):
        text = (self.share / "vramcap.conf").read_text() + f"\n{more}\n"
        self.root("sh", "-c", 'printf %s "$0" >/etc/vramcap.conf', text)

    def script(self, shell):
        self.scripts += 1
        path = self.home / f"job{self.scripts}.sh"
        path.write_text(shell if shell.startswith("#!") else f"#!/bin/sh\n{shell}\n")
        path.chmod(0o755)
        return path

    def gpu_script(self, code="", start="/usr/bin/python3 job.py"):
        """A job script that does not mention vramcap, unless `start` does."""
        self.scripts += 1
        job = self.home / f"job{self.scripts}.py"
        job.write_text(PRELUDE + textwrap.dedent(code).lstrip("\n"))
        paths = f"LD_LIBRARY_PATH={self.folder}/simulator CUDASIM_STATE={self.home}/cards"
        return self.script(
            f"export {paths} CUDASIM_GPUS=16384\n{start.replace('job.py', str(job))}"
        )

    def output(self, name):
        path = self.home / name
        return path.read_text() if path.exists() else ""

    def wait_for(self, name, text):
        wait_until(lambda: text in self.output(name), f"{text} in {name}", seconds=200)

    def report(self, job):
        return json.loads(self.user("vramcap", "report", "--json", f"vramcap-logs/{job}"))


def prepare(cluster):
    folder = cluster.folder
    install = ["make", "-s", "-C", ROOT, "install", f"BUILD={BUILD}", f"PREFIX={folder}/vramcap"]
    subprocess.run(install, check=True)
    shutil.copytree(BUILD / "simulator", folder / "simulator")
    shutil.copy(ROOT / "tests/e2e/jobs/cuda.py", cluster.home)
    os.chown(cluster.home, USER, USER)
    private = f"""
        ip link set lo up
        mount -t tmpfs none /dev/shm
        mkdir {folder}/etc && mount -t tmpfs none {folder}/etc && cp -a /etc/. {folder}/etc
        mount --bind {folder}/etc /etc
        echo researcher:x:{USER}:{USER}::{cluster.home}:/bin/sh >>/etc/passwd
        echo researcher:x:{USER}: >>/etc/group
    """
    cluster.root("sh", "-ec", private)
    cluster.set_policy()


@contextlib.contextmanager
def running(name):
    with tempfile.TemporaryDirectory(prefix="vc") as scratch:
        folder = Path(scratch)
        folder.chmod(0o755)
        (folder / "home").mkdir()
        idle = "echo; while :; do sleep 3600 & wait; done"
        spaces = ["unshare", "-n", "-p", "-f", "--mount-proc", "--kill-child"]
        holder = subprocess.Popen([*spaces, "bash", "-c", idle], stdout=subprocess.PIPE)
        holder.stdout.readline()
        first = int(Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text())
        try:
            cluster = Cluster(folder, first)
            prepare(cluster)
            cluster.root(
                "bash",
                ROOT / f"tests/full/schedulers/{name}.sh",
                folder,
                cluster.share / "slurm-task-prolog",
            )
            yield cluster
        finally:
            os.kill(first, signal.SIGKILL)  # and with it, all that is in its namespace
            holder.communicate()
