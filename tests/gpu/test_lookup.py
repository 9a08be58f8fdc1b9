"""Symbol lookup on the installed driver, for `make test-gpu`. NVIDIA licenses its driver for use
with its hardware only, so no other target may load it."""

from harness import PROGRAMS
from hooks import HOOKED, family

# A GPU node may have no nm, so this looks up every likely name that the file holds.
LIST_EXPORTS = r"""
    import re
    driver = ctypes.CDLL("libcuda.so.1")
    path = re.search(r"/.*/libcuda\.so.*", open("/proc/self/maps").read())[0]
    names = {name.decode() for name in re.findall(rb"cu[A-Z]\w+", open(path, "rb").read())}
    print(*(name for name in names if hasattr(driver, name)))
"""


def test_each_version_of_each_hooked_call_resolves_to_a_hook_and_nothing_else_changes(machine):
    exported = set(machine.call(*machine.script(LIST_EXPORTS)).stdout.split())
    assert "cuMemAlloc_v2" in exported
    names = sorted(exported | HOOKED | {family(name) for name in exported} | {"", "cuNothing"})
    (machine.folder / "names").write_text("".join(f"{name}\n" for name in names))
    command = ["sh", "-c", f"{PROGRAMS}/lookups all libcuda.so.1 <names"]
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
