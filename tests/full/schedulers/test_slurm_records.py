"""How jobs end on Debian's real Slurm: what they are told, and their records."""

import json
import os
import re
import tempfile
import time
from functools import partial

import pytest

from cluster import HOLD, MODEST_JOB, running, start_slurm
from cluster_records import USES, advice_in, check_that_no_size_is_given, rows
from harness import GIB, MIB, wait_until

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.fixture
def slurm(slurm_cluster):
    cluster = slurm_cluster
    cluster.set_policy()
    yield cluster
    cluster.root("scancel", "-p", "p")


def submit(slurm, options, script):
    """Returns the job's number. By default, its output is in the file of that name."""
    return slurm.user("sbatch", "--parsable", "-o", "%j", *options.split(), script).strip()


def wait_for_all(slurm):
    slurm.root("sh", "-c", 'while [ -n "$(squeue -h)" ]; do sleep 0.2; done')


def comment_on(slurm, job, name):
    """Waits for it, since a job and its comment reach Slurm's database some time after its end."""

    def read():
        lines = slurm.root("sacct", "-nXPj", job, "-o", "JobID,AdminComment").splitlines()
        return dict(line.split("|") for line in lines).get(name)

    return wait_until(read, "the comment")


def pid_of(slurm, daemon):
    return (slurm.folder / f"{daemon}.pid").read_text().strip()


def test_the_lines_go_to_the_errors_whatever_their_name_and_can_be_turned_off(slurm):
    script = slurm.gpu_script(USES.format(100))
    apart = submit(slurm, "--gres=shard:1 -o result.json -e errors.%5j.%u", script)
    joined = submit(slurm, "--gres=shard:1 -J fit -w gpu2 -o %x-%N-%j.log", script)
    quiet = submit(slurm, "--gres=shard:1 --export=ALL,VRAMCAP_QUIET=1", script)
    wait_for_all(slurm)
    assert slurm.output("result.json") == slurm.output(quiet) == "{}\n"
    assert slurm.output(f"errors.{apart:0>5}.researcher").count("vramcap: ") == 2
    assert slurm.output(f"fit-gpu2-{joined}.log").startswith(f"{{}}\nvramcap: job slurm-{joined} ")
    assert rows(slurm, "--job", quiet, keys="outcome peak") == [("finished", 400 * MIB)]


def test_each_task_of_an_array_and_each_part_of_a_job_has_its_own_end(slurm):
    # The last task has the array's own number. It fails while its siblings are still listed.
    code = "n = int(os.environ['SLURM_ARRAY_TASK_ID']); start(); alloc(n * 100 * MIB); os._exit(n // 3)"
    array = submit(slurm, "--array=1-3 --gres=shard:1 -o %A_%a", slurm.gpu_script(code))
    code = "start(); assert alloc(info()[1] // 2)"
    script = slurm.gpu_script(code, "srun --het-group=0,1 /usr/bin/python3 job.py")
    first = submit(slurm, "-w gpu1 --gres=shard:2 : -w gpu2 --gres=shard:6", script)
    second = int(first) + 1
    wait_for_all(slurm)

    assert rows(slurm, "--job", array, keys="job peak outcome status") == [
        (f"slurm-{array}_1", 400 * MIB, "finished", 0),
        (f"slurm-{array}_2", 500 * MIB, "finished", 0),
        (f"slurm-{array}_3", 600 * MIB, "failed", 1),
    ]
    for task in 1, 2, 3:
        name = f"{array}_{task}"
        assert re.findall(r"job (\S+) used", slurm.output(name)) == [f"slurm-{name}"]
        assert f"peak:{300 + task * 100}mib" in comment_on(slurm, array, name)

    for part, (job, gib) in enumerate([(first, 2), (second, 6)]):
        peak = 300 + gib * 512
        assert rows(slurm, "--job", job, keys="requested peak nodes outcome") == [
            (gib * GIB, peak * MIB, f"gpu{part + 1}", "finished")
        ]
        assert slurm.output(first).count(f"job slurm-{job} used") == 1
        assert f"peak:{peak}mib" in comment_on(slurm, first, f"{first}+{part}")


def test_the_advice_can_be_pasted_and_is_enough(slurm):
    script = slurm.gpu_script(USES.format(4000))
    jobs = [submit(slurm, f"--gres=shard:{count}", script) for count in (2, 20)]
    wait_for_all(slurm)
    advice = [advice_in(slurm, job) for job in jobs]
    assert advice == ["at least --gres=shard:5", "--gres=shard:5"]
    again = submit(slurm, advice[1], script)
    wait_for_all(slurm)
    assert rows(slurm, "--job", again, keys="outcome refusals overrun") == [("finished", 0, 0)]


def test_root_sees_running_jobs_and_one_that_ends_while_switched_off_is_recorded(slurm):
    job = submit(slurm, "--gres=shard:3", slurm.gpu_script(MODEST_JOB))
    trap = "trap 'exit 0' TERM; echo holding; sleep 999 & wait"
    cancelled = submit(slurm, "--gres=shard:1", slurm.script(trap))
    for each in job, cancelled:
        slurm.wait_for(each, "holding")
    assert rows(slurm, "--outcome", "running", "--job", job, keys="user requested peak") == [
        ("researcher", 3 * GIB, 1324 * MIB)
    ]
    assert slurm.user("vramcap", "jobs").count(f'\n"slurm-{job}"') == 1
    slurm.follow("To switch off, on every node")
    slurm.user("scancel", cancelled)
    (slurm.home / "go").touch()
    wait_for_all(slurm)
    keys = "outcome scheduler_state peak"
    assert rows(slurm, "--job", job, keys=keys) == [("finished", "COMPLETED", 2348 * MIB)]
    assert rows(slurm, "--job", cancelled, keys=keys) == [("killed", "CANCELLED", 0)]
    assert "vramcap" not in slurm.output(job)


def test_a_job_whose_node_failed_has_that_end_with_or_without_its_epilog(slurm):
    jobs = [
        submit(slurm, "--no-requeue -w gpu2 --gres=shard:1", slurm.gpu_script(HOLD)) for _ in "ab"
    ]
    for job in jobs:
        slurm.wait_for(job, "holding")
    # A reboot empties the state folder, so the node knows nothing of the second job.
    (file,) = slurm.folder.glob(f"state-gpu2/*/slurm-{jobs[1]}")
    file.unlink()
    slurm.root("scontrol", "update", "node=gpu2", "state=down", "reason=test")
    slurm.root("scontrol", "update", "node=gpu2", "state=resume", check=False)  # or it did so
    wait_until(lambda: "NODE_FAIL" in slurm.output(jobs[0]), "the epilog")
    for job in jobs:
        assert rows(slurm, "--job", job, keys="outcome scheduler_state peak") == [
            ("killed", "NODE_FAIL", 800 * MIB)
        ]
    assert rows(slurm, "--outcome", "running", keys="job") == []


@pytest.mark.soak
def test_an_allocation_that_starts_nothing_is_recorded(slurm):
    said = slurm.user("salloc", "--gres=shard:7", "true")
    job = re.search(r"allocation (\d+)", said)[1]
    wait_for_all(slurm)
    assert rows(slurm, "--job", job, keys="requested peak outcome") == [(7 * GIB, None, "finished")]


@pytest.mark.soak
def test_a_job_that_dies_early_or_meets_a_ceiling_is_given_no_size(slurm):
    submit_large = partial(submit, slurm, "--gres=shard:12")
    check_that_no_size_is_given(slurm, submit_large, wait_for_all, "{}")


@pytest.mark.soak
def test_each_restart_has_its_own_outcome(slurm):
    code = """
        restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
        start(); assert alloc(9 * GIB if restarts == 1 else 100 * MIB)
    """
    again = '[ "$SLURM_RESTART_COUNT" = 2 ] || { scontrol requeue $SLURM_JOB_ID; sleep 99; }'
    script = slurm.gpu_script(code, f"/usr/bin/python3 job.py; {again}")
    job = submit(slurm, "--gres=shard:1", script)
    # Slurm fails a launch that comes in the same second as the requeue.
    hurry = f"[ $state != PD ] || {{ sleep 1.5; scontrol update job={job} StartTime=now; }}"
    loop = f'while state=$(squeue -ho %t); [ -n "$state" ]; do {hurry}; sleep 0.3; done'
    slurm.root("sh", "-c", loop)
    assert rows(slurm, "--job", job, keys="job outcome scheduler_state") == [
        (f"slurm-{job}", "killed", "REQUEUED"),
        (f"slurm-{job}-restart1", "out-of-memory", "REQUEUED"),
        (f"slurm-{job}-restart2", "finished", "COMPLETED"),
    ]


@pytest.mark.soak
def test_a_stalled_database_holds_the_node_briefly_and_still_gets_the_comment(slurm):
    job = submit(slurm, "--gres=shard:3", slurm.gpu_script(MODEST_JOB))
    slurm.wait_for(job, "holding")
    slurm.root("sh", "-c", f"kill -STOP {pid_of(slurm, 'dbd')}")
    try:
        began = time.monotonic()
        (slurm.home / "go").touch()
        wait_for_all(slurm)
        waited = time.monotonic() - began
    finally:
        slurm.root("sh", "-c", f"kill -CONT {pid_of(slurm, 'dbd')}")
    assert waited < 10, "it waited for a client's whole timeout"
    assert rows(slurm, "--job", job, keys="outcome peak") == [("finished", 2348 * MIB)]
    wait_until(lambda: "outcome:finished" in comment_on(slurm, job, job), "the comment")


@pytest.mark.soak
def test_the_recipe_works_where_each_job_has_its_own_shared_memory(monkeypatch):
    def start(cluster):
        more = "JobContainerType=job_container/tmpfs\nPrologFlags=contain\n"
        write = cluster.write
        write(
            "/etc/slurm/job_container.conf",
            "".join(
                f"NodeName={node} AutoBasePath=true BasePath={cluster.folder}/jobs-{node}\n"
                for node in ("gpu1", "gpu2")
            ),
        )
        cluster.write = lambda path, text: write(path, text + more * path.endswith("/slurm.conf"))
        start_slurm(cluster)

    monkeypatch.setattr(tempfile, "tempdir", "/var/tmp")  # a job has its own /tmp too
    with running(start) as slurm:
        slurm.set_policy()
        script = slurm.gpu_script(MODEST_JOB, "ls -A /tmp >seen; /usr/bin/python3 job.py")
        job = submit(slurm, "-w gpu1 --gres=shard:3", script)
        slurm.wait_for(job, "holding")
        assert slurm.output("seen") == ""
        node = ["nsenter", "-m", "-u", "-t", pid_of(slurm, "gpu1")]
        (shown,) = json.loads(slurm.root(*node, "vramcap", "top", "--json"))["jobs"]
        assert shown["charged"] == 1324 * MIB
        (slurm.home / "go").touch()
        wait_for_all(slurm)
        assert rows(slurm, "--job", job, keys="requested peak outcome") == [
            (3 * GIB, 2348 * MIB, "finished")
        ]
