"""The driver functions that the library hooks, from its table."""

import re

from harness import ROOT

TABLE = (ROOT / "preload/core/cuda/table.def").read_text()
HOOKED = set(re.findall(r"^\w*HOOK\((cu\w+)", TABLE, re.MULTILINE))


def family(name):
    """The name without its version and stream suffixes."""
    return name.split("_")[0]
