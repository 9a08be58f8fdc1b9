"""What the tests of `diff` and `export` share: jobs whose lines are the user's, and readers."""

import csv
import io
import json
import pickle
import shutil
import textwrap

from harness import ROOT

HEAD = "from cuda import *; from ops import *; start()\n"

# Each could start a formula or a new cell, frame or line, or is not UTF-8.
AWKWARD_NAMES = [
    "=1+1",
    "+1+1",
    "-1+1",
    "@SUM(1)",
    "\t=1+1",
    "\r=1+1",
    "  =1+1",
    "\u00a0=1+1",
    'a",=1+1,"',
    "a;=1+1;b",
    "a\n=1+1",
    "\udcff=1+1",
    "größe 12",
]
AWKWARD_JOB = f"""
    for n, name in enumerate({AWKWARD_NAMES!a}, 1):
        code = compile("zeros(2 * n)", name, "exec")
        exec(code.replace(co_name=name))
"""


def as_library(machine):
    """Installs the jobs' helpers as a package, so that memory belongs to the lines that call them."""
    packages = machine.folder / "site-packages"
    if not packages.exists():
        shutil.copytree(ROOT / "tests/e2e/jobs", packages)
    return {"PYTHONPATH": packages}


def run_job(machine, name, code, flags="", path="train.py", env=None, **options):
    """Writes `code` from line 2 of `path`, over what was there, and logs it in the folder `name`."""
    script = machine.folder / path
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_text(HEAD + textwrap.dedent(code).lstrip("\n"))
    env = {**as_library(machine), **(env or {})}
    flags = f"--log {machine.folder / name} {flags}"
    return machine.run(flags, [machine.python, script], env=env, **options)


def export(machine, form, *arguments):
    """The file, and what was said about it."""
    path = machine.folder / f"exported.{form}"
    said = machine.vramcap("export", "--format", form, "--output", path, *arguments)
    assert said.stdout == ""
    return path, said.stderr


def folded(machine, *arguments):
    lines = export(machine, "folded", *arguments)[0].read_bytes().decode().split("\n")[:-1]
    stacks = [line.rpartition(" ") for line in lines]
    return [(stack.split(";"), int(count)) for stack, _, count in stacks]


def table(machine, *arguments):
    text = export(machine, "csv", *arguments)[0].read_bytes().decode()
    return list(csv.DictReader(io.StringIO(text, newline=""), strict=True))


def trace(machine, *arguments):
    return json.loads(export(machine, "perfetto", *arguments)[0].read_text("ascii"))["traceEvents"]


def snapshot(machine, *arguments):
    return pickle.loads(export(machine, "pytorch", *arguments)[0].read_bytes())


def active_blocks(taken):
    blocks = [block for segment in taken["segments"] for block in segment["blocks"]]
    return [block for block in blocks if block["state"] == "active_allocated"]


def assert_rewinds(taken):
    """As PyTorch's viewer does: from the segments back through the trace, each block must lie in a
    segment. Returns the most that a GPU held, and how many blocks were there before the trace."""
    most = before = 0
    for device, entries in enumerate(taken["device_traces"]):
        own = [segment for segment in taken["segments"] if segment["device"] == device]
        for segment in own:
            address = segment["address"]
            for block in segment["blocks"]:
                assert block["address"] == address
                address += block["size"]
            assert address == segment["address"] + segment["total_size"]
        segments = {segment["address"]: segment["total_size"] for segment in own}
        blocks = {b["address"]: b["requested_size"] for b in active_blocks({"segments": own})}
        held = sum(blocks.values())
        for entry in reversed(entries):
            most = max(most, held)
            action, address, size = entry["action"], entry.get("addr"), entry["size"]
            if action == "alloc":
                assert any(at <= address <= at + whole - size for at, whole in segments.items())
                assert blocks.pop(address) == size
                held -= size
            elif action == "free_completed":
                assert address not in blocks
                blocks[address] = size
                held += size
            elif action == "segment_alloc":
                assert segments.pop(address) == size
            elif action == "segment_free":
                assert address not in segments
                segments[address] = size
        before += len(blocks)
    return most, before
