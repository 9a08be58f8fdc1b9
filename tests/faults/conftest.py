import subprocess
from collections import Counter
from pathlib import Path

import pytest

TALLY = Counter()


@pytest.fixture
def tally():
    """What was done and what was lost, which is printed at the end."""
    return TALLY


def pytest_terminal_summary(terminalreporter):
    for name, count in sorted(TALLY.items()):
        terminalreporter.write_line(f"{count:>14,}  {name}")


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
