"""Each export in the real tool that it is for, and `diff` on real PyTorch."""

import base64
import gzip
import json
import os
import pickle
import re
import subprocess
from xml.etree import ElementTree

import pytest

from consumers import (
    AWKWARD_JOB,
    AWKWARD_NAMES,
    active_blocks,
    assert_rewinds,
    export,
    folded,
    run_job,
    snapshot,
    table,
)
from harness import CONTEXT, GIB, MIB, ROOT
from outside import CACHE, unpacked

pytestmark = pytest.mark.simulated
LOGS = "vramcap-logs"
TRACE_VIEWER = "traceviewer@1.0.11"

# The package's own entry point asks a Python 2 script for these folders.
IMPORT_TRACE = """
const [root, file] = process.argv.slice(1);
const fs = require("fs");
require(`${root}/catapult_build/node_bootstrap.js`);
const parts = fs.readdirSync(`${root}/tracing/third_party`);
HTMLImportsLoader.addArrayToSourcePath([`${root}/tracing`, `${root}/tracing/third_party/gl-matrix/dist`,
    ...parts.map((part) => `${root}/tracing/third_party/${part}`)]);
HTMLImportsLoader.loadHTML("/tracing/importer/import.html");
HTMLImportsLoader.loadHTML("/tracing/model/model.html");
HTMLImportsLoader.loadHTML("/tracing/extras/importer/trace_event_importer.html");
const model = new tr.Model();
new tr.importer.Import(model, new tr.importer.ImportOptions()).importTraces([fs.readFileSync(file, "utf8")]);
const each = (things, pair) => Object.fromEntries(Object.values(things).map(pair));
console.log(JSON.stringify({
    warnings: model.importWarnings,
    groups: each(model.processes, (group) => [group.name, {
        ...each(group.counters, (counter) => [counter.name, counter.maxTotal]),
        ...each(group.threads, (row) => [row.name, row.sliceGroup.slices.map((slice) => slice.title)]),
    }]),
}));
"""

TRAINING = """
    import pickle, torch
    from torch import nn
    torch.cuda.memory._record_memory_history(stacks="python")
    model = nn.Sequential(*[nn.Linear(1024, 1024) for _ in range(4)]).cuda()
    optimiser = torch.optim.Adam(model.parameters())
    for step in range(3):
        batch = torch.randn({batch}, 1024, device="cuda")
        {extra}
        output = model(batch)
        output.square().mean().backward()
        optimiser.step(); optimiser.zero_grad()
    try: torch.empty(2 * GIB, dtype=torch.uint8, device="cuda")
    except torch.OutOfMemoryError: pass
    pickle.dump(torch.cuda.memory._snapshot(), open("own.pickle", "wb"))
    print(torch.cuda.max_memory_allocated(), flush=True); os._exit(0)
"""


def train(pytorch, name, batch=512, extra="pass", **options):
    code = TRAINING.format(batch=batch, extra=extra)
    peak = int(run_job(pytorch, name, code, "--limit 1G", **options).stdout)
    return peak, pickle.loads((pytorch.folder / "own.pickle").read_bytes())


def memory_viz(pytorch, *arguments):
    """Run as a script, it needs no PyTorch, and so starts at once."""
    found = "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    folder = pytorch.call(pytorch.python, "-c", found).stdout.strip()
    return pytorch.call(pytorch.python, f"{folder}/cuda/_memory_viz.py", *arguments).stdout


def python_frames(thing):
    frames = [f for f in thing["frames"] if f["filename"].endswith(".py")]
    return [(f["filename"], f["line"], f["name"]) for f in frames]


def layout(taken):
    return [
        [segment[key] for key in ("address", "total_size", "allocated_size", "segment_type")]
        + [[(b["address"], b["size"], b["state"]) for b in segment["blocks"]]]
        for segment in sorted(taken["segments"], key=lambda segment: segment["address"])
    ]


def test_a_snapshot_is_the_one_that_pytorch_takes_of_the_same_job(pytorch):
    peak, own = train(pytorch, LOGS)
    path, _ = export(pytorch, "pytorch", "--at", "end")
    ours = pickle.loads(path.read_bytes())
    assert len(active_blocks(own)) > 20 and layout(ours) == layout(own)

    wanted = [entry for entry in own["device_traces"][0] if entry["action"] != "snapshot"]
    (entries,) = ours["device_traces"]
    assert [(e["action"], e.get("addr")) for e in entries] == [
        (e["action"], e.get("addr")) for e in wanted
    ]
    for entry, real in zip(entries, wanted):
        # PyTorch gives the size before it rounds, and a block can have 1 MiB that is not split off.
        assert 0 <= entry["size"] - real["size"] <= MIB
        assert entry.get("device_free") == real.get("device_free")
        if entry["action"] in ("alloc", "segment_alloc", "oom"):
            assert python_frames(entry) == python_frames(real)

    stats = [memory_viz(pytorch, "stats", file) for file in (path, "own.pickle")]
    assert len({re.search("segments: .*\n.*\n.*\n", said).group() for said in stats}) == 1
    assert "raise OutOfMemoryError # 2.0GiB requested" in memory_viz(pytorch, "trace", path)
    for plot in "trace_plot", "segment_plot":
        memory_viz(pytorch, plot, path)
        page = (pytorch.folder / "output.html").read_text()
        data = pickle.loads(base64.b64decode(re.search('"base64": "(.*?)"', page).group(1)))
        assert assert_rewinds(data) == (peak, 0)

    assert sum(block["size"] for block in active_blocks(snapshot(pytorch))) == peak
    assert sum(count for _, count in folded(pytorch)) == peak
    assert sum(int(row["bytes_at"]) for row in table(pytorch)) == peak


def test_with_expandable_segments_the_tensors_are_right_and_the_pool_is_said_to_be_missing(pytorch):
    peak, own = train(pytorch, LOGS, env={"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"})
    path, said = export(pytorch, "pytorch", "--at", "end")
    assert "idle memory is left out" in said
    ours = pickle.loads(path.read_bytes())
    blocks = [{(b["address"], b["size"]) for b in active_blocks(taken)} for taken in (ours, own)]
    assert blocks[0] == blocks[1] and assert_rewinds(ours) == (peak, 0)
    assert "total_allocated" in memory_viz(pytorch, "stats", path)


def test_diff_follows_pytorchs_lines_through_an_edit_and_a_larger_batch(pytorch):
    peaks = [
        train(pytorch, "a", batch=4096)[0],
        train(pytorch, "b", batch=8192, extra="# noise\n        noise = torch.randn_like(batch)")[
            0
        ],
    ]
    (gpu,) = json.loads(pytorch.vramcap("diff", "--json", "a", "b").stdout)["gpus"]
    rows = [row for row in gpu["lines"] if row["layer"] == "tensor"]
    assert [sum(row[side]["bytes"] for row in rows) for side in "ab"] == peaks
    by_op = {row["op"]: row for row in rows}
    linear, noise = by_op["aten::linear"], by_op["aten::randn_like"]
    assert [linear[side]["place"]["line"] for side in "ab"] == [10, 11]
    assert linear["match"] == "shifted" and linear["change"] > 0
    assert (noise["match"], noise["change"]) == ("none", 32 * MIB)
    assert [row["op"] for row in rows if row["match"] in ("none", "guess")] == ["aten::randn_like"]


@pytest.mark.parametrize(
    ("flags", "allocator"), [("", "backend:cudaMallocAsync"), ("--record python,tensors", None)]
)
def test_diff_keeps_a_line_whole_under_another_allocator_or_with_no_operations(
    pytorch, flags, allocator
):
    code = "import torch; held = torch.empty({} * MIB, dtype=torch.uint8, device='cuda')"
    run_job(pytorch, "a", code.format(20), flags, env={"PYTORCH_CUDA_ALLOC_CONF": allocator})
    run_job(pytorch, "b", code.format(60))
    (gpu,) = json.loads(pytorch.vramcap("diff", "--json", "a", "b").stdout)["gpus"]
    rows = [(row["match"], row["change"]) for row in gpu["lines"] if row["layer"] == "tensor"]
    assert rows == [("same", 40 * MIB)]


def test_flamegraph_pl_draws_every_byte_under_the_right_names(machine):
    run_job(machine, LOGS, AWKWARD_JOB, "--record python")
    script = unpacked("libdevel-nytprof-perl") / "usr/share/perl5/Devel/NYTProf/flamegraph.pl"
    drawn = machine.call("perl", script, "--countname", "bytes", export(machine, "folded")[0])
    assert drawn.stderr == ""
    titles = ElementTree.fromstring(drawn.stdout).iter("{http://www.w3.org/2000/svg}title")
    boxes = dict(re.fullmatch(r"(.*) \(([\d,]+) bytes, .*%\)", t.text).groups() for t in titles)
    sizes = {name: int(count.replace(",", "")) for name, count in boxes.items()}
    assert sizes["all"] == machine.device()["charged_peak"]
    assert sizes["CUDA's contexts, modules and buffers"] == CONTEXT
    name = r"a\x3b=1+1\x3bb"
    assert sizes[f"{name} ({name}:1)"] == 2 * MIB * (AWKWARD_NAMES.index("a;=1+1;b") + 1)


def gnumeric_cells(machine, path):
    """(text, whether it is a formula) for each cell."""
    machine.call("ssconvert", path, "sheet.gnumeric", env={"LC_ALL": "C.UTF-8"})
    sheet = ElementTree.fromstring(
        gzip.decompress((machine.folder / "sheet.gnumeric").read_bytes())
    )
    cells = sheet.iter("{http://www.gnumeric.org/v10.dtd}Cell")
    return [(cell.text, "ValueType" not in cell.attrib) for cell in cells]


def test_gnumeric_finds_no_formula(machine):
    subprocess.run([ROOT / "tests/need", "gnumeric"], check=True)
    (machine.folder / "control.csv").write_text('name,size\n"=1+1",2\n')
    assert ("=1+1", True) in gnumeric_cells(machine, "control.csv")
    run_job(machine, LOGS, AWKWARD_JOB)
    cells = gnumeric_cells(machine, export(machine, "csv")[0])
    assert [text for text, is_formula in cells if is_formula] == []
    assert {"=1+1", "@SUM(1)", "größe 12", str(CONTEXT)} <= {text for text, _ in cells}


def trace_viewer():
    """The importer of chrome://tracing, from the Chromium project's own package."""
    folder = CACHE / TRACE_VIEWER
    package = folder / "node_modules/traceviewer"
    if not package.exists():
        quiet = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-save", "--loglevel=error"]
        subprocess.run(["npm", "install", "--prefix", folder, *quiet, TRACE_VIEWER], check=True)
    return package


def test_chromes_trace_importer_finds_the_counters_refusals_and_marks(machine):
    worker = " ".join(machine.script("start(); alloc(50 * MIB)"))
    code = f"zeros(100); mark('größe \"1\"'.encode()); os.system('{worker}'); ones(2048)"
    run_job(machine, LOGS, code, "--job-limit 1G")
    path, _ = export(machine, "perfetto")
    model = json.loads(machine.call("node", "-e", IMPORT_TRACE, trace_viewer(), path).stdout)
    assert model["warnings"] == []
    assert model["groups"]["GPU 0, over 2 processes"] == {
        "GPU 0 charged": 2 * CONTEXT + 150 * MIB,
        "GPU 0 job limit": GIB,
    }
    (main,) = [group for name, group in model["groups"].items() if name.endswith("train.py")]
    assert main["GPU 0 charged"] == CONTEXT + 100 * MIB
    assert (main["refusals"], main["marks"]) == (["refusal"], ['größe "1"'])
    assert main["host virtual"] > main["host resident"] > 0
    assert f"host memory of the job on {os.uname().nodename}" in model["groups"]
