"""The table of hooks against the functions that NVIDIA's driver exports. The list comes from the
toolkit's link-time stub, which is read and never loaded."""

import re
import subprocess
from pathlib import Path

import pytest

from hooks import HOOKED, family
from outside import installed

ABOUT_MEMORY = re.compile(
    "Mem|Alloc|Array|Pool|Ctx|Module|Library|Launch|Load|Ipc|Multicast|Map|Upload|Instantiate"
)


def exports(toolkit):
    stub = installed(toolkit) / "targets/x86_64-linux/lib/stubs/libcuda.so"
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", stub], text=True)
    return set(re.findall(r" T (cu[A-Z]\w+)", symbols))


def test_the_newest_driver_has_every_hooked_function():
    assert HOOKED - exports("stub-13") == set()


@pytest.mark.parametrize("toolkit", ["stub-12", "stub-13"])
def test_every_memory_related_export_is_hooked_or_harmless_for_a_reason(toolkit):
    lines = (Path(__file__).parent / "harmless_exports.txt").read_text().splitlines()
    reasons = dict(line.split(": ", 1) for line in lines if line and not line.startswith("#"))
    unhooked = {family(name) for name in exports(toolkit) - HOOKED if ABOUT_MEMORY.search(name)}
    assert len(unhooked) > 100
    assert sorted(n for n in unhooked if not any(re.fullmatch(p, n) for p in reasons)) == []
    assert [p for p in reasons if not any(re.fullmatch(p, name) for name in unhooked)] == []
