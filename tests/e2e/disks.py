"""The environments of the log's two ways of writing: mapped, and buffered as on a network."""

import pytest

from harness import PROGRAMS

NETWORK = {"LD_PRELOAD": PROGRAMS / "libnetwork.so"}
either_disk = pytest.mark.parametrize("disk", [None, NETWORK], ids=["local", "network"])
