"""`vramcap predict`, on jobs that use the driver alone. tests/full has it on real frameworks."""

import html
import json
import os
import pty
import re
import shlex
import signal
import subprocess

import pytest

from harness import GIB, MIB, ROOT, VRAMCAP
from predicting import TRAINER, failure, need_of, predict, prediction, write_card

pytestmark = pytest.mark.simulated
CARD = "--gpu card.conf"
NOTE = "from cudasim import notes\nstart(); alloc(MIB)\n"


@pytest.fixture(autouse=True)
def card(machine):
    return write_card(machine)


def test_the_first_line_is_a_size_that_passes_and_is_close(machine):
    done = machine.vramcap("predict", *CARD.split(), "--", *TRAINER, 100)
    assert done.stdout.splitlines()[0] == "Predicted: request 2752M." and done.stderr == ""
    assert need_of(100) < 2752 * MIB < need_of(100) / 0.85
    machine.run("--limit 2752M", [*TRAINER, 100, 0, 3])
    text = " ".join(done.stdout.split())
    assert "Of the request, 332 MiB is an estimate: 300 MiB for the context (a guess" in text
    assert "once its peak had settled, after 4 steps" in text and "Of host memory, request" in text
    assert "An evaluation, a checkpoint or any other part that it had not reached" in text


def test_the_json_is_the_reports_and_stays_in_the_log(machine):
    first = predict(machine, CARD, [*TRAINER, 10, 0, 2])
    wanted = {"tensors": 0, "reserved": 600 * MIB, "request": 960 * MIB, "fits": None, "fit": None}
    assert first["prediction"] | wanted | {"steps": 2, "caveats": []} == first["prediction"]
    assert first["request"]["bytes"] == 960 * MIB
    del first["said"]
    assert machine.whole_report(machine.folder / "vramcap-logs") == first
    schema = json.loads((ROOT / "docs/report.schema.json").read_text())
    assert set(first["prediction"]) == set(schema["$defs"]["prediction"]["required"])
    pytest.importorskip("jsonschema").validate(first, schema)


def test_a_prediction_of_this_format_can_always_be_read(machine):
    result = machine.whole_report(ROOT / "tests/samples/format-1-prediction")["prediction"]
    assert (result["fit"], result["request"], len(result["caveats"])) == (160, 4 * GIB, 2)


def test_every_view_says_that_it_is_a_prediction_and_jobs_does_not_count_it(machine):
    machine.run("", [*TRAINER, 5, 0, 1])
    real = machine.whole_report()["job"]
    made = predict(machine, CARD, [*TRAINER, 10])["job"]
    assert (real["predicted"], made["predicted"], made["ending"]) == (False, True, "stopped")
    folder, said = f"vramcap-logs/{made['name']}", "This is a prediction"
    (log,) = (path for path in machine.logs() if made["name"] in str(path))
    views = [["report"], ["report", log], ["report", "--html", "-"], ["diff", folder, folder]]
    for view in *views, ["export", "--format", "perfetto"]:
        assert said in machine.vramcap(*view).stdout, view
    assert "Predicted: request 960M" in machine.vramcap("report", "--html", "-").stdout
    for form in "csv", "folded", "pytorch":
        assert said in machine.vramcap("export", "--format", form, "--output", "out").stderr
    (machine.folder / folder).rename(machine.folder / "vramcap-logs/renamed")
    listed = machine.vramcap("jobs").stdout
    assert real["name"] in listed and "predicted" not in listed


@pytest.mark.parametrize("flag", ["--limit", "--job-limit"])
def test_a_job_that_does_not_fit_gets_the_verdict_and_its_real_need(machine, flag):
    report = predict(machine, f"{CARD} {flag} 1G", [*TRAINER, 200], status=1)
    assert report["verdict"]["cause"] == "one-request" and report["prediction"]["fits"] is False
    request = report["prediction"]["request"]
    assert need_of(200) < request < need_of(200) + 256 * MIB
    assert prediction(machine, f"{CARD} {flag} {request}", [*TRAINER, 200])["fits"] is True
    assert len(list(machine.folder.glob("vramcap-logs/*"))) == 2


def test_a_job_too_large_for_the_card_is_still_sized(machine):
    result = prediction(machine, CARD, [*TRAINER, 1000], status=1)
    assert "more than the card has" in result["answer"]
    assert need_of(1000) < result["request"] < need_of(1000) + 512 * MIB
    hopeless = prediction(machine, CARD, [*TRAINER, 100000], status=1)
    assert hopeless["request"] is None and hopeless["answer"].endswith("in the card's 8.0 GiB.")


def test_a_fit_with_less_room_than_the_margin_says_so(machine):
    result = prediction(machine, f"{CARD} --limit {need_of(10) + 2 * MIB}", [*TRAINER, 10, 0, 1])
    assert result["request"] == need_of(10) + 2 * MIB
    assert "less than the margin" in result["caveats"][0]


@pytest.mark.parametrize(
    ("flags", "fit"),
    [
        ("--limit 4G --fit 1:512", 169),
        ("--job-limit 1G --fit 1:100000", 16),
        ("--fit 1:4096", 374),
        ("--limit 4G --fit 2:64", 64),
        ("--limit 4G --fit 7:7", 7),
    ],
)
def test_fit_ends_on_a_value_that_it_ran_within_six_runs(machine, flags, fit):
    command = ["sh", "-c", f"{shlex.join(map(str, TRAINER))} {{}} # {{}}"]
    report = predict(machine, f"{CARD} {flags}", command)
    assert report["prediction"]["fit"] == fit and report["prediction"]["runs"] <= 6
    assert report["job"]["command"][-1].endswith(f" {fit} # {fit}")
    assert report["gpus"][0]["charged_peak"] == need_of(fit)
    assert f"{fit + 1} does not fit" in report["said"] or flags.endswith(f":{fit}")
    assert len(list(machine.folder.glob("vramcap-logs/*"))) == 1


def test_fit_names_a_smaller_value_that_keeps_the_margin(machine):
    best = prediction(machine, f"{CARD} --limit 4G --fit 1:512", [*TRAINER, "{}"])
    safer = int(re.search(r"about (\d+) is safer", best["answer"])[1])
    assert best["fit"] - 3 <= safer < best["fit"]
    again = prediction(machine, f"{CARD} --limit 4G --fit 1:{safer}", [*TRAINER, "{}"])
    assert again["fit"] == safer and "margin" not in "".join([again["answer"], *again["caveats"]])


def test_fit_says_when_nothing_fits_and_what_the_least_would_need(machine):
    result = prediction(machine, f"{CARD} --limit 1G --fit 50:500", [*TRAINER, "{}"], status=1)
    assert (result["fit"], result["fits"]) == (None, False)
    assert result["answer"] == "Predicted: not even 50 fits in 1G. Request 1760M."


def test_growth_gives_the_step_at_which_the_limit_is_reached(machine):
    result = prediction(machine, f"{CARD} --limit 2G", [*TRAINER, 4, 10])
    step = result["full_at_step"]
    assert result["growth"] == 10 * MIB and result["lower_bound"]
    assert f"would fill 2G at step {step}." in result["answer"]
    machine.run("--limit 2G", [*TRAINER, 4, 10, step - 1])
    machine.run("--limit 2G", [*TRAINER, 4, 10, step], status=1)


LATE = "from trainer import *\nt = Trainer()\nfor _ in range(30): t.step(1)\nt.step(50)\n"


def test_whole_and_steps_reach_what_the_default_does_not(machine):
    results = [
        prediction(machine, f"{CARD} {flags}", machine.script(LATE))
        for flags in ("", "--steps 30", "--steps 31", "--whole")
    ]
    assert [(each["steps"], each["reserved"] // MIB) for each in results] == [
        (4, 420),
        (30, 420),
        (31, 1400),
        (31, 1400),
    ]


def test_steps_of_varied_size_are_followed_for_longer(machine):
    job = "from trainer import *\nt = Trainer()\nfor n in [5, 2, 4, 3, 1, 2, 9] * 99: t.step(n)\n"
    result = prediction(machine, CARD, machine.script(job))
    assert result["reserved"] == 580 * MIB and "steps differ in size" in result["caveats"][0]


def test_the_job_goes_on_until_every_process_has_settled(machine):
    slow = "from trainer import *\nimport time\nt = Trainer()\nt.step(1)\nopen('begun', 'w')\n"
    slow += "for n in [2, 3, 4] + [5] * 99: time.sleep(0.02); t.step(n)\n"
    first, second = (shlex.join(map(str, job)) for job in (machine.script(slow), [*TRAINER, 1]))
    line = f"{first} & until test -e begun; do sleep 0.01; done; {second}"
    report = predict(machine, CARD, ["sh", "-c", line])
    peaks = [device["charged_peak"] for p in report["processes"] for device in p["devices"]]
    assert sorted(peaks) == [need_of(1), need_of(5)] and report["notes"] == []
    assert (
        report["prediction"]["request"] > report["gpus"][0]["charged_peak"] > need_of(5) + GIB / 2
    )


def test_the_time_limit_gives_a_lower_bound_and_shows_progress_on_a_terminal(machine):
    job = machine.script("start(); alloc(GIB); import time; time.sleep(600)")
    screen, terminal = pty.openpty()
    words = ["predict", *CARD.split(), "--time=3s", "--", *job]
    text = machine.vramcap(*words, stderr=terminal).stdout
    assert text.startswith("Predicted: request at least") and "The time ran out" in text
    assert "vramcap: run 1, 2 s: peak 1.3 GiB, 0 steps" in os.read(screen, 65536).decode()


def test_a_job_that_counts_no_steps_is_stopped_once_its_peak_stands_still(machine):
    job = machine.script("import time; start()\nwhile True: free(alloc(GIB)); time.sleep(0.1)")
    result = prediction(machine, CARD, job)
    assert "stood still" in result["course"] and not result["lower_bound"]


@pytest.mark.parametrize("has_setting", [True, False])
def test_inductor_is_told_to_pad_only_if_it_has_that_setting(machine, has_setting):
    """Inductor's settings raise an error for a name that the release does not have."""
    package = machine.folder / "torch/_inductor"
    package.mkdir(parents=True)
    (package.parent / "__init__.py").write_text("class version: cuda = None\n")
    (package / "config.py").write_text(f"""import sys, types
class Settings(types.ModuleType):
    def __setattr__(self, name, value):
        getattr(self, name)
        super().__setattr__(name, value)
if {has_setting}: force_shape_pad = False
sys.modules[__name__].__class__ = Settings
""")
    job = machine.script(f"""sys.path.insert(0, ".")
from torch._inductor import config
assert getattr(config, "force_shape_pad", False) == {has_setting}
start(); alloc(MIB)
""")
    assert prediction(machine, CARD, job)["request"] > MIB


def test_what_the_simulator_could_not_know_is_named_and_stays_text(machine):
    job = machine.script(f"""{NOTE}
notes.add("shape", os.path.abspath("model.py"), 7, "nonzero")
notes.add("shape", "<b>\\x1b[31m.py", 9, "unique")
notes.add("value", os.path.abspath("model.py"), 8, "item")
notes.add("unknown", "cuFancy"); notes.add("workspace", "cuDNN", MIB)
""")
    text = " ".join(machine.vramcap("predict", *CARD.split(), *job).stdout.split())
    assert "A size at model.py:7 (nonzero) depends on data" in text and "<b>\\x1b[31m.py:9" in text
    assert "made-up values at model.py:8" in text and "The simulator lacks cuFancy" in text
    assert "up to 1.0 MiB of workspaces" in text
    page = machine.vramcap("report", "--html", "-").stdout
    assert "A size at <b>" not in page and "A size at <b>\\x1b[31m.py:9" in html.unescape(page)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("start(); alloc(MIB); raise KeyError('\\x1blr')", "failed with status 1"),
        ("start(); alloc(MIB); die()", "was killed by SIGKILL"),
        ("print('on the CPU')", "allocated nothing on a GPU"),
        (NOTE + "notes.add('unknown', 'cuFancy'); sys.exit(3)", "the simulator lacks cuFancy"),
    ],
)
def test_another_failure_gets_its_error_and_no_number(machine, code, words):
    said = failure(machine, CARD, machine.script(code))
    assert words in said and "\x1b" not in said and ("KeyError" in said) == ("KeyError" in code)
    report = machine.whole_report()
    assert "prediction" not in report and report["request"] is None


def test_a_failure_is_seen_through_a_pipe_and_ends_a_search(machine):
    job = shlex.join(machine.script("start(); alloc(MIB); sys.exit(4)"))
    assert "failed with status 4" in failure(machine, CARD, ["sh", "-c", f"{job} | cat"])
    assert "with 3, failed" in failure(machine, f"{CARD} --fit 1:9", ["sh", "-c", "exit {}"])
    assert "cannot run no-such-program" in failure(machine, CARD, ["no-such-program"])


def test_an_old_prediction_expires_with_its_output(machine):
    predict(machine, CARD, [*TRAINER, 1])
    for path in (machine.folder / "vramcap-logs").rglob("*"):
        os.utime(path, (1, 1))
    machine.vramcap("expire", "--days=5", "vramcap-logs")
    assert list((machine.folder / "vramcap-logs").iterdir()) == []


def test_the_host_limit_guards_the_machine_and_a_flag_cannot_lift_the_sites(machine):
    job = machine.script(
        "start(); alloc(MIB); data = b'!' * (200 * MIB); import time; time.sleep(2)"
    )
    assert "more than 100 MiB of host memory" in failure(machine, f"{CARD} --host-limit 100M", job)
    assert predict(machine, f"{CARD} --host-limit 1G", job)["job"]["host_limit"] == GIB
    machine_memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert predict(machine, CARD, [*TRAINER, 1])["job"]["host_limit"] == machine_memory // 2
    (machine.folder / "policy").write_text("predict_host_limit = 500M\n")
    env = {"VRAMCAP_POLICY": "policy"}
    report = predict(machine, f"{CARD} --host-limit 1G", [*TRAINER, 1], env=env)
    assert report["job"]["host_limit"] == 500 * MIB


def test_the_machines_own_cards_and_limits_play_no_part(machine):
    (machine.folder / "policy").write_text("limit = 1G\n")
    env = {"VRAMCAP_POLICY": "policy", "VRAMCAP_LIMIT": "1G", "CUDA_VISIBLE_DEVICES": ""}
    report = predict(machine, f"{CARD} --limit 0=4G", [*TRAINER, 100], env=env)
    assert [(gpu["name"], gpu["limit"]) for gpu in report["gpus"]] == [("Test card", 4 * GIB)]
    assert not (machine.folder / "cards").exists(), "the machine's own driver was started"
    inner = [VRAMCAP, "predict", *CARD.split(), *TRAINER, 100]
    assert machine.run("--job-limit 1G", inner).stdout.startswith("Predicted: request 2752M.")


def test_a_measured_profile_can_be_the_sites_default(machine):
    real = write_card(machine, "real.conf", name="Our card", memory="12G", context="410M")
    done = machine.vramcap("doctor", "--profile", "ours.conf", env={"CUDASIM_GPUS": real})
    assert "Our card" in done.stdout and "--gpu" in done.stdout
    (machine.folder / "policy").write_text(f"predict_gpu = {machine.folder}/ours.conf\n")
    report = predict(machine, "", [*TRAINER, 1], env={"VRAMCAP_POLICY": "policy"})
    (gpu,) = report["gpus"]
    assert (gpu["name"], gpu["total"], gpu["charged_peak"]) == ("Our card", 12 * GIB, 830 * MIB)
    assert "guess" not in report["request"]["basis"]
    machine.vramcap("doctor", "--profile", "none.conf", env={"CUDASIM_STATE": None}, status=1)
    assert not (machine.folder / "none.conf").exists()


def test_cards_are_named_as_people_type_them(machine):
    assert prediction(machine, "", [*TRAINER, 1])["cards"] == "NVIDIA A100-SXM4-80GB"
    words = ["predict", "--json", "--gpu", " RTX 3090, rtx3090\r", "--steps", " 2 ", *TRAINER, 1]
    result = json.loads(machine.vramcap(*words).stdout)["prediction"]
    assert (result["cards"], result["steps"]) == ("2 x NVIDIA GeForce RTX 3090", 2)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--gpu gtx1", "Choose from a100-40g"),
        ("--gpu " + ",".join(["t4"] * 9), "at most 8"),
        ("--gpu ./missing", "cannot read the profile"),
        ("--limit lots", "--limit: cannot use"),
        ("--fit 9:1", "the smaller first"),
        ("--fit 1-9", "as in 1:512"),
        ("--fit 1:9", "needs {}"),
        ("--steps 0", "a whole number from 1"),
        ("--steps 2 --whole", "not both"),
        ("--time soon", "such as 90s"),
        ("--log /proc/none", "cannot write a log"),
        ("--observe", "cannot use the option"),
    ],
)
def test_bad_options_are_refused_by_name(machine, flags, words):
    assert words in failure(machine, flags, ["true"])


def test_it_works_with_its_standard_streams_closed_or_signals_ignored(machine):
    def detach():
        os.close(0)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    result = prediction(machine, CARD, [*TRAINER, 1], preexec_fn=detach, stdin=subprocess.DEVNULL)
    assert result["steps"] == 4


def test_after_a_failure_the_report_gives_a_command_that_finds_the_need(machine):
    real = write_card(machine, "real.conf", name="NVIDIA H100 PCIe")
    odd = ["it's $(touch bad)", "two\nlines\\", ""]
    job = [*machine.script("from trainer import *; Trainer().step(100)"), *odd]
    machine.run("--limit 1G", job, status=1, env={"CUDASIM_GPUS": real})
    elsewhere = machine.vramcap("report", machine.folder / "vramcap-logs", cwd="/").stdout
    line = elsewhere.split("To find all that it needs, with no GPU, run:\n")[1].splitlines()[0]
    assert "--gpu h100 --" in line
    env = {"PATH": f"{VRAMCAP.parent}:{machine.env['PATH']}"}
    size = machine.call("bash", "-c", line, env=env, cwd="/").stdout.split()[2].rstrip(".")
    assert machine.whole_report()["job"]["command"] == job
    machine.run(f"--limit {size}", job)
    assert "vramcap predict" not in machine.text() and not (machine.folder / "bad").exists()
