"""Runs each job of the casebook, checks the verdict, follows its advice and tries its sizes.

Under SOAK=1 the plain PyTorch jobs run on 2.5.1 too, and each size is compared with the least that
passes.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

from cases import FAILING, HEALTHY, LATER, OF_STATE, SLOW, TRIAL, Case
from folding import assert_refolds_exactly
from harness import MIB, ROOT, SOAK
from outside import installed

pytestmark = pytest.mark.simulated
JOBS = Path(__file__).with_name("jobs")
NO_BOUND = "--log-max 4G"
NEEDS_NEW_PYTORCH = (
    "transformers lightning diffusers timm torchvision optuna IPython torch.compile _dynamo fsdp"
)


def needs_new_pytorch(case):
    # This job's evaluation must fit, and on 2.5.1 its loss takes too much for that.
    if case.name == "evaluation_first":
        return True
    path = ROOT / f"{case.name}.py" if "/" in case.name else JOBS / f"{case.name}.py"
    words = [*NEEDS_NEW_PYTORCH.split(), "language_model"]
    return not path.exists() or any(word in path.read_text() for word in words)


def with_builds(cases):
    for case in cases:
        marks = [pytest.mark.soak] if case.name in SLOW.split() else []
        builds = ["new_pytorch"] if case.framework == "pytorch" else [case.framework]
        if SOAK and case.framework == "pytorch" and not needs_new_pytorch(case):
            builds.append("pytorch")
        for build in builds:
            yield pytest.param((case, build), id=f"{Path(case.name).name}-{build}", marks=marks)


class Job:
    def __init__(self, machine, case):
        self.machine, self.case, self.env = machine, case, dict(case.env)
        shutil.copytree(JOBS, machine.folder, dirs_exist_ok=True)
        if "/" in case.name:
            shutil.copy(ROOT / f"{case.name}.py", machine.folder)
        self.script = machine.folder / f"{Path(case.name).name}.py"
        self.files = sorted((machine.folder / case.name).glob("*.py")) or [self.script]
        self.script = (
            self.script if self.script.exists() else machine.folder / case.name / "main.py"
        )
        if "optuna" in self.script.read_text():
            (packages,) = installed("optuna").glob("lib/*/site-packages")
            self.env["PYTHONPATH"] = f"{machine.env['PYTHONPATH']}:{packages}"

    def run(self, flags, status=0, *arguments):
        command = [self.machine.python, *self.case.launcher, self.script, *arguments]
        return self.machine.run(flags, command, env=self.env, status=status).returncode

    def report(self, flags, status=0):
        self.run(flags, status)
        return self.machine.whole_report()

    def check_folded(self):
        """The last run's very records, folded as at --log-max 1M, give the very same report."""
        folder = max(
            self.machine.folder.glob("vramcap-logs/*"), key=lambda path: path.stat().st_mtime
        )
        assert_refolds_exactly(self.machine, folder, moments=["refusal"])

    def initialise_in_order(self):
        """Makes every run fail at the same place, so that two can be compared. Left alone,
        TensorFlow initialises variables in a new order each time, and may run out at any one."""
        together = "session.run(tf.global_variables_initializer())"
        in_order = "[session.run(variable.initializer) for variable in tf.global_variables()]"
        self.script.write_text(self.script.read_text().replace(together, in_order))

    def fix(self):
        if isinstance(self.case.fix, dict):
            self.env.update(self.case.fix)
            return
        for old, new in zip(self.case.fix[::2], self.case.fix[1::2]):
            (file,) = [file for file in self.files if old in file.read_text()]
            file.write_text(file.read_text().replace(old, new))

    def check_size(self, size, is_bound=False):
        report = self.report(f"--limit {size}")
        assert report["request"]["bytes"] <= size
        if SOAK and not is_bound:  # the least that passes is then no further off than this
            too_little = min(int(size / 1.15), size - 256 * MIB) - 2 * MIB
            has_failed = self.run(f"--limit {too_little}", status=None) != 0
            # JAX may pass by retrying for a smaller pool, which leaves no room for CUDA's own needs.
            is_squeezed = self.case.framework == "jax" and self.machine.device()["refusals"]
            # A job that catches the error, and does less, passes under any limit.
            assert has_failed or is_squeezed or "caught" in self.machine.findings()


@pytest.fixture
def job(request):
    case, build = request.param
    machine = request.getfixturevalue(build)
    return Job(machine, case)


def check_verdict(case, verdict):
    assert verdict["cause"] == case.cause, verdict
    assert case.line is None or case.line in verdict["source"]
    first_remedy = re.split(" That frees | Or | That alone ", verdict["advice"])[0]
    assert case.advice in first_remedy
    words = f"{verdict['text']} {verdict['advice']}"
    assert not [one for one in (*case.false, "aten::") if one in words], words
    assert case.holder is None or verdict["holder"] == case.holder


@pytest.mark.parametrize("job", with_builds(FAILING + [c for c in LATER if c.cause]), indirect=True)
def test_the_verdict_is_right_and_its_advice_lets_the_job_pass(job):
    case = job.case
    report = job.report(f"{case.flags} {NO_BOUND}", case.status)
    check_verdict(case, report["verdict"])
    job.check_folded()
    kinds = {finding["kind"] for finding in report["findings"]}
    assert ("fragmentation" in kinds) == (case.cause == "fragmentation")
    assert "growth" not in kinds or case.cause in ("kept", "garbage")
    request, gpu = report["request"], report["gpus"][0]
    if case.status == 1 and case.cause != "framework-limit":
        assert request["lower_bound"] and request["bytes"] > (gpu["limit"] or gpu["job_limit"])
    for process in report["processes"]:
        if process["unexplained"]:
            assert process["unexplained"]["reason"]
    assert report["host_request"]["lower_bound"]
    if case.advice in (".cpu()", "eval_accumulation_steps", "compute_on_cpu=True"):
        assert report["host_request"]["bytes"] > report["verdict"]["bytes"]
    if case.holder and case.cause in ("kept", "garbage", "spare"):
        (walked,) = [p for p in report["processes"] if p["pid"] == report["verdict"]["pid"]]
        named = sum(holder["bytes"] for holder in walked["holders"])
        assert case.cause == "spare" or walked["unexplained"]["bytes"] < named / 19
    if SOAK and request["lower_bound"] and case.cause in ("activations", "model", "spare"):
        assert job.run(f"--limit {request['bytes'] - 256 * MIB}", status=None) != 0

    job.fix()
    assert job.report(case.flags)["verdict"] is None
    if request["with_fix"]:
        job.check_size(request["with_fix"])


@pytest.mark.parametrize(
    "job", with_builds(HEALTHY + [c for c in LATER if not c.cause]), indirect=True
)
def test_a_healthy_job_gets_no_verdict_and_a_size_that_is_enough(job):
    report = job.report(f"{job.case.flags} {NO_BOUND}")
    job.check_folded()
    assert report["verdict"] is None and not report["request"]["lower_bound"]
    facts = {"growth", "caught", "dominant-allocation"} if job.case in TRIAL else set()
    assert {one["kind"] for one in report["findings"]} <= {"address-space", "idle-pool", *facts}
    assert facts or len(job.machine.vramcap("report").stdout.splitlines()) <= 36
    job.check_size(report["request"]["bytes"], report["request"]["upper_bound"])
    assert bool(report["predict_command"]) == report["request"]["upper_bound"]


@pytest.mark.parametrize(
    ("ending", "status", "outcome"),
    [("exc", 1, "failed"), ("segv", -11, "killed"), ("term", -15, "killed"), ("int", -2, "killed")],
)
def test_an_error_that_the_job_outlived_is_not_blamed_for_its_end(
    new_pytorch, ending, status, outcome
):
    Job(new_pytorch, Case("caught_then_dies", "")).run("--limit 4G", status, ending)
    report = new_pytorch.report()
    assert report["verdict"] is None and report["request"]["bytes"] < 1024 * MIB
    caught = new_pytorch.findings()["caught"]
    assert ("FileNotFoundError" in caught["text"]) == (ending == "exc")
    assert report["gpus"][0]["refusals"] == 1
    (row,) = json.loads(new_pytorch.vramcap("jobs", "--json").stdout)["jobs"]
    assert row["outcome"] == outcome


LONG = "forward_hook", "list_for_each_epoch", "validation_total"


@pytest.mark.parametrize(
    "job",
    with_builds(c for c in FAILING + HEALTHY + LATER if SOAK or c.name == LONG[1]),
    indirect=True,
)
def test_a_run_at_the_least_log_max_gets_the_same_verdict_line_and_size(job):
    flags, status = (job.case.flags, job.case.status) if job.case.cause else ("", 0)
    job.initialise_in_order()
    whole, small = (job.report(f"{flags} {bound}", status) for bound in (NO_BOUND, "--log-max 1M"))
    for part in "cause", "source", "holder", "advice":
        assert (small["verdict"] or {}).get(part) == (whole["verdict"] or {}).get(part)
    # TensorFlow runs operations in a new order each time, so the sentence on the size may quote another
    # figure. check_folded compares that sentence on one run's records.
    if job.case.framework == "tensorflow":
        del small["request"]["basis"], whole["request"]["basis"]
    assert small["request"] == whole["request"]
    assert job.case.name != LONG[1] or any("--log-max" in note for note in small["notes"])


TOLD_BY_THE_LOG = "retry_in_except", "spare_checkpoint", *LONG
# What the other causes rest on is found only by the walk.
OF_THE_LOG = [
    c for c in FAILING if c.framework == "pytorch" and c.status >= 0 and c not in OF_STATE
]


@pytest.mark.parametrize(
    "job", with_builds(c for c in OF_THE_LOG if SOAK or c.name in TOLD_BY_THE_LOG), indirect=True
)
def test_a_folded_log_with_no_holders_gives_the_same_cause(job):
    flags = f"{job.case.flags} --log-max 1M --record native,python,tensors"
    report = job.report(flags, job.case.status)
    assert report["verdict"]["cause"] == job.case.cause.replace("garbage", "kept")
    assert all(not process["holders"] for process in report["processes"])
