"""Symbol lookup on NVIDIA's own libcuda, which needs no card. The driver is never started."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import PROGRAMS, ROOT
from outside import installed

HOOKED = set(
    re.findall(r"^\w*HOOK\((cu\w+)", (ROOT / "preload/core/cuda/table.def").read_text(), re.M)
)
ABOUT_MEMORY = re.compile(
    "Mem|Alloc|Array|Pool|Ctx|Module|Library|Launch|Load|Ipc|Multicast|Map|Upload|Instantiate"
)


def family(name):
    return name.split("_")[0]


@pytest.fixture(params=["driver-12", "driver-13"])
def driver(request):
    return installed(request.param) / "cuda-compat/libcuda.so.1"


def exports(driver):
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", driver], text=True)
    return set(re.findall(r" T (cu[A-Z]\w+)", symbols))


def test_each_version_of_each_hooked_call_resolves_to_a_hook_and_nothing_else_changes(
    machine, driver
):
    exported = exports(driver)
    names = sorted(exported | HOOKED | {family(name) for name in exported} | {"", "cuNothing"})
    (machine.folder / "names").write_text("".join(f"{name}\n" for name in names))
    command = ["sh", "-c", f"{PROGRAMS}/lookups all {driver} <names"]
    plain = machine.call(*command).stdout.splitlines()
    wrapped = machine.run("--limit 1G", command)
    assert wrapped.stderr == ""

    wanted, reached = [], {"dlsym": set(), "form0": set(), "form1": set()}
    for row in plain:
        query, file, symbol = row.split(" ")
        if symbol != "-" and family(symbol) in map(family, HOOKED):
            reached[query.split(":")[0]].add(symbol)
            file = "libvramcap.so"
        wanted.append(f"{query} {file} {symbol}")
    assert wrapped.stdout.splitlines() == wanted
    assert reached == dict.fromkeys(reached, HOOKED & exported)


def test_the_newest_driver_has_every_hooked_function():
    assert HOOKED - exports(installed("driver-13") / "cuda-compat/libcuda.so.1") == set()


def test_every_memory_related_export_is_hooked_or_harmless_for_a_reason(driver):
    lines = (Path(__file__).parent / "harmless_exports.txt").read_text().splitlines()
    reasons = dict(line.split(": ", 1) for line in lines if line and not line.startswith("#"))
    unhooked = {family(name) for name in exports(driver) - HOOKED if ABOUT_MEMORY.search(name)}
    assert len(unhooked) > 100
    assert sorted(n for n in unhooked if not any(re.fullmatch(p, n) for p in reasons)) == []
    assert [p for p in reasons if not any(re.fullmatch(p, name) for name in unhooked)] == []
