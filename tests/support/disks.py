"""The log's two ways of writing: mapped on a local disk, and buffered on a network one."""

import pytest

from harness import PROGRAMS

# Preloaded, this makes every file system look like NFS.
NETWORK = PROGRAMS / "libnetwork.so"

either_disk = pytest.mark.parametrize("disk", ["local", "network"])


def disk_env(disk):
    return {"LD_PRELOAD": NETWORK} if disk == "network" else {}
