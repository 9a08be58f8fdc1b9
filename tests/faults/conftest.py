import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def small_disk(machine):
    """A file system of 4 MiB, in a namespace of its own, which we reach through its holder."""
    point = machine.folder / "disk"
    point.mkdir()
    line = "mount -t tmpfs -o size=4m,mode=700 none disk && echo && cat"
    holder = machine.start(
        "unshare", "--map-root-user", "--mount", "sh", "-c", line, stderr=subprocess.STDOUT
    )
    answer = holder.stdout.readline()
    if answer != "\n":
        pytest.skip(f"needs a mount namespace: {answer}")
    return Path(f"/proc/{holder.pid}/root{point}")
