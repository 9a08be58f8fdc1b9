"""Predictions of real programs, each checked by a plain `vramcap run` on the same simulated cards."""

from pathlib import Path

import pytest

from harness import BUILD, GIB, MIB, PROGRAMS, ROOT, SOAK
from outside import installed
from predicting import predict, prediction

pytestmark = pytest.mark.simulated
soak = pytest.mark.soak
SHIPPED = BUILD / "lib/vramcap/simulator"
OURS, OTHERS = Path(__file__).parent / "jobs", ROOT / "tests/full/programs/jobs"
# Each program has a batch to predict, and a limit and a range in which to find its largest.
MATRIX = {
    "resnet": (32, "6G", "1:512"),
    "vit": (32, "6G", "1:512"),
    "lstm": (64, "3G", "1:4096"),
    "lora_trainer": (8, "4G", "1:256"),
    "ddp": (32, "6G", "1:512"),
    "fsdp": (16, "5G", "1:1024"),
    "compiled": (64, "3G", "1:4096"),
    "diffusion": (8, "3G", "1:256"),
}


class Program:
    def __init__(self, machine, path, environment="pytorch-wheel"):
        self.machine, self.lead = machine, [installed(environment) / "bin/python"]
        self.cards = "a100-80g"
        if path.stem in ("ddp", "fsdp"):
            self.lead += ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2]
            self.cards = "a100-80g,a100-80g"
        self.lead.append(path)
        del machine.env["LD_LIBRARY_PATH"], machine.env["PYTHONPATH"]

    def predict(self, flags, *arguments, **options):
        words = [*self.lead, *arguments]
        return prediction(self.machine, f"--gpu {self.cards} {flags}", words, **options)

    def run(self, limit, *arguments, **env):
        env |= {"LD_LIBRARY_PATH": SHIPPED, "LD_PRELOAD": SHIPPED / "libcudasim.so"}
        env |= {"PYTHONPATH": SHIPPED / "python", "CUDASIM_GPUS": self.cards}
        return self.machine.run(f"--limit {limit}", [*self.lead, *arguments], env=env, status=None)

    def passes(self, limit, *arguments, **env):
        """A failure must be for lack of memory."""
        done = self.run(limit, *arguments, **env)
        assert done.returncode == 0 or self.machine.report()["verdict"], done.stderr
        return done.returncode == 0

    def check_size(self, request, *arguments):
        assert self.passes(request, *arguments)
        assert not self.passes(min(int(request * 0.85), request - 256 * MIB), *arguments)

    def check_fit(self, result, limit, *rest):
        fit = result["fit"]
        assert self.passes(limit, fit, *rest) and not self.passes(limit, fit + 1, *rest)
        if larger := result["fit_expandable"]:
            advice = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
            assert larger > fit and self.passes(limit, larger, *rest, **advice)


def test_an_endless_gpt_is_stopped_and_its_figures_are_pytorchs_own(machine):
    program = Program(machine, OURS / "gpt.py")
    result = program.predict("", 8)
    assert result["steps"] <= 6 and "backward passes and an optimiser" in result["course"]
    assert program.run("79G", 8, 8).stdout == f"peaks {result['tensors']} {result['reserved']}\n"
    assert result["reserved"] < result["request"] < result["reserved"] + GIB


@pytest.mark.parametrize("forbidden", ["", pytest.param("namespaces", marks=soak)])
def test_two_ranks_under_torchrun_are_predicted_in_the_sandbox(machine, forbidden):
    program = Program(machine, OTHERS / "ddp.py")
    env = {"LD_PRELOAD": PROGRAMS / "libstrict_kernel.so", "FORBIDDEN": forbidden}
    report = predict(machine, f"--gpu {program.cards}", [*program.lead, 32], env=env)
    assert sorted(p["rank"] for p in report["processes"] if p["devices"]) == [0, 1]
    assert "on each GPU" in report["prediction"]["answer"] and report["job"]["ending"] == "stopped"
    assert "for the context and NCCL" in report["request"]["basis"]
    assert ("read-only" in report["said"]) == bool(forbidden)


def test_a_leak_and_a_shape_that_depends_on_data_are_named(machine):
    (machine.folder / "train.py").write_text("""import torch
model, kept = torch.nn.Linear(2048, 2048).cuda(), []
optimizer = torch.optim.SGD(model.parameters(), 0.1)
batches = torch.utils.data.DataLoader(torch.zeros(40960, 2048), batch_size=1024, num_workers=1)
for batch in batches:
    output = model(batch.cuda())
    output[output > 0].sum().backward()
    kept.append(output.detach())
    optimizer.step()
    torch.save(model.state_dict(), "best.pt")
""")
    (machine.folder / "best.pt").write_text("good")
    result = Program(machine, machine.folder / "train.py").predict("--limit 4G")
    assert result["growth"] == 8 * MIB and 400 < result["full_at_step"] < 450
    assert any("A size at train.py:7" in caveat for caveat in result["caveats"])
    assert (machine.folder / "best.pt").read_text() == "good"


def test_the_batch_that_is_found_passes_and_the_next_does_not(machine):
    program = Program(machine, OURS / "gpt.py")
    result = program.predict("--limit 16G --fit 1:64", "{}")
    program.check_fit(result, "16G", 6)
    assert result["runs"] <= 7


@pytest.mark.parametrize(
    ("name", "environment"),
    [("jax_loop", "jax-wheel"), pytest.param("keras_fit", "tensorflow-wheel", marks=soak)],
)
def test_an_endless_job_of_another_framework_is_stopped_and_sized(machine, name, environment):
    program = Program(machine, OURS / f"{name}.py", environment)
    result = program.predict("", 32)
    # Keras keeps a little of each batch until the epoch ends, and so is followed for 20 steps.
    assert 3 < result["steps"] <= (20 if name == "keras_fit" else 6)
    assert result["tensors"] < result["request"] < 2 * result["tensors"]
    assert program.passes(result["request"], 32, 6)
    if SOAK:
        program.check_size(result["request"], 32, 6)


@soak
def test_expandable_segments_are_tried_where_they_let_more_fit(machine):
    """Its first blocks are freed but for one small tensor in each, which keeps them from the driver."""
    (machine.folder / "gaps.py").write_text("""import sys, torch
def make(mib): return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
large = [make(256) for _ in range(8)]
del large
kept = [(make(32), make(224)) for _ in range(8)]
kept = [small for small, _ in kept]
make(256 * int(sys.argv[1]))
""")
    program = Program(machine, machine.folder / "gaps.py")
    result = program.predict("--limit 6G --fit 1:64", "{}")
    assert result["fit_expandable"] > result["fit"] + 3
    assert "expandable_segments:True" in machine.text()
    program.check_fit(result, "6G")


@soak
@pytest.mark.parametrize("name", MATRIX)
def test_the_size_passes_and_85_percent_of_it_does_not(machine, figures, name):
    program, (batch, _, _) = Program(machine, OTHERS / f"{name}.py"), MATRIX[name]
    result = program.predict("", batch)
    figures[f"runs to size {name}"] = result["runs"]
    program.check_size(result["request"], batch)


@soak
@pytest.mark.parametrize("name", MATRIX)
def test_the_fit_passes_and_the_next_value_does_not(machine, figures, name):
    program, (_, limit, values) = Program(machine, OTHERS / f"{name}.py"), MATRIX[name]
    result = program.predict(f"--limit {limit} --fit {values}", "{}")
    figures[f"runs to fit {name}"] = result["runs"]
    program.check_fit(result, limit)


@soak
@pytest.mark.parametrize(
    "release, job, batch",
    [("2.1.0", OURS / "gpt.py", [2, 8]), ("2.2.2", OTHERS / "compiled.py", [32])],
    ids=["2.1", "2.2 compiled"],
)
def test_an_old_pytorch_is_sized_and_its_steps_are_counted(machine, release, job, batch):
    program = Program(machine, job, f"pytorch-{release}")
    result = program.predict("--steps 3", *batch)
    assert result["steps"] == 3
    program.check_size(result["request"], *batch)
