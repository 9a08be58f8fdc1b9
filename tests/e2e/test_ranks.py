"""Ranks and their GPUs in a report."""

import pytest

pytestmark = pytest.mark.simulated


def shell(machine, code, *lines):
    job = " ".join(machine.script(code))
    return ["sh", "-c", "; ".join(line.replace("JOB", job) for line in lines)]


@pytest.mark.parametrize(
    ("env", "rank"),
    [
        ({"RANK": " 5", "LOCAL_RANK": 1, "SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 2}, 5),
        ({"LOCAL_RANK": 1}, 1),
        ({"OMPI_COMM_WORLD_RANK": 2}, 2),
        ({"PMI_RANK": 3}, 3),
        ({"SLURM_PROCID": 4, "SLURM_STEP_NUM_TASKS": 8}, 4),
        ({"SLURM_PROCID": 0}, None),
        ({"RANK": "first"}, None),
    ],
)
def test_a_rank_comes_from_its_launchers_variables(machine, env, rank):
    machine.run("--limit 1G", "start(); assert alloc(GIB)", env=env, status=1)
    report = machine.report()
    assert report["processes"][0]["rank"] == report["verdict"]["rank"] == rank


def test_the_rank_that_failed_leads_and_those_that_are_alike_are_folded(machine):
    code = "start(); alloc(200 * MIB); assert os.environ['RANK'] != '2' or alloc(4 * GIB)"
    ranks = [f"RANK={rank} CUDA_VISIBLE_DEVICES={rank} JOB" for rank in (0, 1, 3, 2)]
    env = {"CUDASIM_GPUS": ",".join(["16384"] * 4)}
    machine.run("--limit 2G", shell(machine, code, *ranks), env=env, status=1)
    text = machine.text()
    assert "one-request, in rank 2 on GPU 2:" in text
    assert text.index("GPU 2 (rank 2): peak") < text.index("GPU 0 (rank 0): peak")
    assert "on 2 more GPUs: GPU 1, GPU 3" in text and "GPU 1 (rank 1)" not in text
    assert "GPU 1 (rank 1): peak" in machine.text("--all")


@pytest.mark.parametrize(("outer", "label"), [(None, "GPU 1"), ("1,0", "GPU 0")])
def test_a_gpu_has_the_number_that_limit_gives_it(machine, outer, label):
    job = shell(machine, "start(); alloc(MIB)", "CUDA_VISIBLE_DEVICES=1 JOB")
    machine.run(f"--limit {label[-1]}=3G", job, env={"CUDA_VISIBLE_DEVICES": outer})
    assert f"{label}: peak 302 MiB, limit 3.0 GiB" in machine.text()


@pytest.mark.parametrize(("end", "is_abrupt"), [("die()", True), ("os._exit(0)", False)])
def test_a_worker_that_a_signal_killed_is_told_of(machine, end, is_abrupt):
    machine.run("", shell(machine, f"start(); alloc(MIB); {end}", "RANK=3 JOB", "true"))
    assert ("A worker, rank 3, ended abruptly" in machine.first_screen()) == is_abrupt


def test_a_leak_is_blamed_on_the_rank_that_has_it_and_not_on_the_one_refused(machine):
    leak = """
        class Model:
            def forward(self): return alloc(20 * MIB)
        start(); kept = []
        for step in range(50): free(alloc(MIB)); kept.append(Model().forward())
        import subprocess
        code = "from cuda import *; start(); assert alloc(600 * MIB)"
        sys.exit(subprocess.run([sys.executable, "-c", code], env={**os.environ, "RANK": "1"}).returncode)
    """
    machine.run("--job-limit 2G", leak, env={"RANK": 0}, status=1)
    verdict = machine.report()["verdict"]
    assert (verdict["cause"], verdict["rank"]) == ("kept", 0) and "in rank 1" in verdict["text"]
