"""Debian's real Slurm, with our task prolog, as an ordinary user."""

import csv
import os
import re

import pytest

from cluster import MODEST_JOB, running
from harness import GIB, MIB

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
HOLD = "import time; start(); alloc(500 * MIB); print('holding', flush=True); time.sleep(999)"


@pytest.fixture(scope="module")
def cluster():
    with running("slurm") as started:
        yield started


@pytest.fixture
def slurm(cluster):
    cluster.set_policy("shard_size = 512M")
    yield cluster
    assert "drain" not in cluster.root("sinfo", "-ho", "%t")


def submit(slurm, options, script, wait=True):
    """Returns the job's number. Its output is in the file of that name."""
    job = slurm.user(
        "sbatch", "--parsable", "-o", "%A", "--open-mode=append", *options.split(), script
    ).strip()
    if wait:
        wait_for_end(slurm, job)
    return job


def wait_for_end(slurm, job):
    slurm.user("sh", "-c", f'while [ -n "$(squeue -hj {job})" ]; do sleep 0.3; done')


def test_two_jobs_share_a_gpu_and_only_the_one_past_its_request_is_refused(slurm):
    first = submit(slurm, "--gres=gpu_mem:3G", slurm.gpu_script(MODEST_JOB), wait=False)
    slurm.wait_for(first, "holding")
    hostile = "--export=ALL,VRAMCAP_OBSERVE=1,VRAMCAP_JOB_LIMIT=9G,VRAMCAP_POLICY=/dev/null"
    second = submit(
        slurm, f"--gres=shard:4 {hostile}", slurm.gpu_script("start(); assert alloc(2 * GIB)")
    )
    (slurm.home / "go").touch()
    slurm.wait_for(first, "finished with 3072")
    assert "of the 2.0 GiB job limit is in use" in slurm.output(second)

    rows = {row["job"]: row for row in csv.DictReader(slurm.user("vramcap", "jobs").splitlines())}
    figures = [
        [int(rows[f"slurm-{job}"][key]) for key in ("requested", "peak", "refusals")]
        for job in (first, second)
    ]
    assert figures == [[3 * GIB, 2348 * MIB, 0], [2 * GIB, 300 * MIB, 1]]


@pytest.mark.parametrize("export", ["ALL", "NONE"])
def test_steps_share_the_jobs_quota_and_folder_and_are_wrapped_once(slurm, export):
    code = """
        import time
        start()
        print("got" if alloc(GIB) else "denied", os.environ["LD_PRELOAD"].count("libvramcap"), flush=True)
        time.sleep(3)
    """
    keep = "ALL" if export == "ALL" else "LD_LIBRARY_PATH,CUDASIM_STATE,CUDASIM_GPUS"
    start = f"SLURM_CONF={slurm.env['SLURM_CONF']} srun --export={keep} /usr/bin/python3 job.py"
    job = submit(slurm, f"-n 2 --gres=gpu_mem:2G --export={export}", slurm.gpu_script(code, start))
    assert sorted(re.findall(r"^(?:got|denied) \d", slurm.output(job), re.MULTILINE)) == [
        "denied 1",
        "got 1",
    ]
    assert slurm.report(f"slurm-{job}")["gpus"][0]["processes"] == 2


def test_each_array_task_has_its_own_quota_and_folder(slurm):
    code = "import time; start(); assert alloc(700 * MIB); time.sleep(2)"
    job = submit(slurm, "--array=1-2 --gres=gpu_mem:1G", slurm.gpu_script(code))
    for task in 1, 2:
        (gpu,) = slurm.report(f"slurm-{job}_{task}")["gpus"]
        assert (gpu["job_limit"], gpu["charged_peak"], gpu["refusals"]) == (GIB, 1000 * MIB, 0)


@pytest.mark.parametrize("how", ["scancel", "time limit", "requeue"])
def test_a_killed_job_leaves_a_whole_report(slurm, how):
    job = submit(slurm, "--gres=gpu_mem:1G -t 5", slurm.gpu_script(HOLD), wait=False)
    slurm.wait_for(job, "holding")
    if how == "requeue":
        slurm.user("scontrol", "requeue", job)
        pending = f'until [ "$(squeue -ho %t -j {job})" = PD ]; do sleep 0.3; done'
        slurm.root("sh", "-c", f"{pending}; scontrol update job={job} StartTime=now")
        restarted = f"until ls vramcap-logs/slurm-{job}-restart1/* 2>/dev/null; do sleep 0.3; done"
        slurm.user("sh", "-c", restarted)
    if how == "time limit":
        slurm.root("scontrol", "update", f"job={job}", "EndTime=now+2")
    else:
        slurm.user("scancel", job)
    wait_for_end(slurm, job)
    assert ("TIME LIMIT" in slurm.output(job)) == (how == "time limit")
    (process,) = slurm.report(f"slurm-{job}")["processes"]
    assert (process["log_state"], process["sites"][0]["bytes_at_end"]) == ("whole", 500 * MIB)


def test_jobs_that_use_no_gpu_behave_exactly_as_before(slurm):
    script = slurm.script(
        "ulimit -v; ls /proc/$$/fd; grep ^Sig[BIC] /proc/self/status; srun echo step"
    )
    wrapped = submit(slurm, "", script)
    slurm.set_policy("enabled = no")
    assert slurm.output(wrapped) == slurm.output(submit(slurm, "", script)) != ""
    assert not (slurm.home / f"vramcap-logs/slurm-{wrapped}").exists()
    assert (
        slurm.output(submit(slurm, "", slurm.script("env | grep -ci 'preload.*vramcap'"))) == "0\n"
    )


def test_a_user_cannot_loosen_the_sites_policy_with_one_of_their_own(slurm):
    slurm.set_policy("[partition p]\njob_limit = 1G")
    (slurm.home / "mine.conf").write_text("job_limit = 8G\nobserve = yes\nexempt = yes\n")
    start = "vramcap run --quiet --policy mine.conf --observe --limit 8G /usr/bin/python3 job.py"
    script = slurm.gpu_script("start(); print('sees', info()[1] // MIB)", start)
    assert slurm.output(submit(slurm, "--gres=gpu_mem:4G", script)) == "sees 1024\n"
    slurm.set_policy("job_limit = 2G")
    assert slurm.user(script) == "sees 2048\n"


def test_under_a_broken_policy_cuda_fails_with_the_message_and_other_jobs_run(slurm):
    slurm.set_policy("limit = 1,5G")
    assert slurm.output(submit(slurm, "", slurm.script("srun echo fine"))) == "fine\n"
    output = slurm.output(submit(slurm, "", slurm.gpu_script("start()")))
    assert re.search(r'vramcap: /etc/vramcap.conf:\d+: limit: cannot use "1,5G"', output)
