"""A figure is true, or is called a bound."""

import os
import shutil
import signal

import pytest

from disks import disk_env
from harness import CONTEXT, GIB, MIB, PROGRAMS

pytestmark = pytest.mark.simulated
POOL = f"tell = Library('{PROGRAMS}/libpool.so', 'pool_').tell"
NETWORK = disk_env("network")


def gpu(machine, *arguments):
    (only,) = machine.report(*arguments)["gpus"]
    return only


def one_after_another(machine, count, ending, flags):
    worker = " ".join(machine.script(f"import time; start(); alloc(400 * MIB); {ending}"))
    machine.run(
        flags,
        [
            "sh",
            "-c",
            f"for i in $(seq {count}); do {worker}; sleep {0.5 * ('die' in ending)}; done",
        ],
    )


def test_workers_that_end_by_exit_are_not_summed_with_no_state_folder(machine):
    one_after_another(machine, 20, "os._exit(0)", "--state-dir /nowhere")
    assert gpu(machine)["charged_peak"] == CONTEXT + 400 * MIB


def test_nor_are_killed_ones_that_the_launcher_has_missed(machine):
    one_after_another(machine, 3, "time.sleep(0.5); die()", "--state-dir /nowhere")
    assert gpu(machine)["charged_peak"] == CONTEXT + 400 * MIB


def test_where_nothing_shows_their_end_the_peak_is_called_an_upper_bound(machine):
    env = {
        "LD_PRELOAD": machine.env.get("LD_PRELOAD", "") + str(PROGRAMS.parent / "lib/libvramcap.so")
    }
    env |= {"VRAMCAP_STATE_DIR": "/nowhere", "VRAMCAP_JOB": "bare"}
    for _ in range(2):
        machine.call(*machine.script("start(); alloc(GIB); die()"), env=env, status=-9)
    assert "peak is an upper bound" in machine.text()


@pytest.mark.parametrize("ending", ["os._exit(0)", "die()"])
def test_an_ended_workers_tensors_are_not_counted_beside_its_parents(machine, ending):
    worker = machine.script(f"{POOL}; start(); tell(alloc(2 * GIB), 2 * GIB); pause(); {ending}")
    code = f"""
        from subprocess import Popen, PIPE
        {POOL}
        worker = Popen({worker}, stdin=PIPE, stdout=PIPE)
        worker.stdout.readline()
        start(); cache = alloc(2 * GIB)
        worker.communicate()
        tell(cache, 2 * GIB)
    """
    machine.run("", code)
    assert gpu(machine)["tensor_peak"] == 2 * GIB


@pytest.mark.parametrize("env", [None, NETWORK], ids=["local", "network"])
def test_logs_that_were_removed_make_the_figures_lower_bounds(machine, env):
    later = " ".join(machine.script("start(); alloc(MIB)"))
    first = " ".join(machine.script("start(); alloc(GIB)"))
    job = machine.run("", ["sh", "-c", f"{first}; rm -r vramcap-logs; {later}"], env=env)
    assert "logs were removed while it ran" in job.stderr
    assert "logs were removed" in machine.text() and machine.report()["request"]["lower_bound"]


def test_so_does_a_worker_that_outlives_the_command(machine):
    worker = " ".join(machine.script("start(); open('up', 'w'); pause()"))
    job = machine.start(
        *machine.wrapped(
            "", ["sh", "-c", f"exec 3<&0; {worker} <&3 & until [ -e up ]; do sleep 0.1; done"]
        )
    )
    assert job.wait() == 0
    assert "outlived the command" in machine.text() and machine.report()["request"]["lower_bound"]


def test_a_log_and_its_copy_count_once(machine):
    machine.run("", "start(); alloc(GIB)")
    (folder,) = machine.folder.glob("vramcap-logs/*")
    shutil.copytree(folder, machine.folder / "copy")
    (log,) = machine.logs()
    (folder / "earlier.vramcap").write_bytes(log.read_bytes()[:400])
    assert gpu(machine, folder, "copy")["charged_peak"] == GIB + CONTEXT


def test_a_worker_in_a_time_namespace_is_on_the_same_clock(machine):
    worker = [
        "unshare",
        "-rT",
        "--monotonic=86400",
        "--fork",
        *machine.script("start(); alloc(GIB)"),
    ]
    machine.run("", f"import subprocess; start(); alloc(GIB); subprocess.run({worker}, check=True)")
    assert gpu(machine)["charged_peak"] == 2 * (GIB + CONTEXT)
    assert machine.report()["job"]["duration"] < 60


@pytest.mark.parametrize(
    "change",
    [
        "os.rename('a', 'old'); os.rename('b', 'a')",
        "os.unlink('link'); os.symlink('b', 'link')",
        "os.chdir('b')",
    ],
)
def test_no_line_is_quoted_from_a_file_that_took_the_scripts_place(machine, change):
    for name, text in (
        (
            "a",
            "def work(): ctypes.CDLL('libcuda.so.1').cuMemAlloc_v2(byref(c_uint64()), c_uint64(GIB))\n",
        ),
        ("b", "never_ran()\n"),
    ):
        (machine.folder / name).mkdir()
        (machine.folder / name / "train.py").write_text(text)
    (machine.folder / "link").symlink_to("a")
    shutil.copy(machine.folder / "a/train.py", machine.folder)
    path = {"re": f"{machine.folder}/a/", "un": f"{machine.folder}/link/", "ch": ""}[
        change[3:5]
    ] + "train.py"
    code = (
        f"import time; time.sleep(0.05); exec(compile(open({path!r}).read(), {path!r}, 'exec')); "
    )
    code += f"{change}; start(); work()"
    machine.run("", code)
    assert "train.py:1" in machine.text() and "never_ran" not in machine.text()


def test_a_users_library_is_not_taken_for_nvidias_by_its_name(machine):
    shutil.copy(PROGRAMS / "libplugin_a.so", machine.folder / "libcuda_kernels.so")
    machine.run("--record native", "start(); ctypes.CDLL('./libcuda_kernels.so').plugin_a()")
    assert machine.sites()[0]["place"]["file"].endswith("plugin.c")


@pytest.mark.parametrize(
    ("requests", "allocator", "refusals"),
    [
        ("fits(900); time.sleep(1.1); fits(810); fits(730); assert fits(650)", "bfc", 1),
        ("fits(900); assert fits(600); fits(500)", "bfc", 2),
        ("fits(900); fits(810); fits(900); fits(810)", "bfc", 2),
        ("fits(900); fits(810)", "platform", 2),
    ],
)
def test_xlas_pool_backing_off_is_one_refusal_at_any_pace(machine, requests, allocator, refusals):
    shutil.copy(PROGRAMS / "libplugin_a.so", machine.folder / "xla_plugin.so")
    code = f"import time; start(); fits = ctypes.CDLL('./xla_plugin.so').fits; {requests}"
    machine.run("--limit 1000M", code, env={"XLA_PYTHON_CLIENT_ALLOCATOR": allocator})
    assert gpu(machine)["refusals"] == refusals


def test_diff_blames_only_the_job_whose_program_is_missing(machine):
    for name in "a", "b":
        shutil.copy(PROGRAMS / "linked", machine.folder / f"program-{name}")
        machine.run(f"--limit 2G --log {name}", [f"./program-{name}"])
    (machine.folder / "program-a").unlink()
    text = " ".join(machine.vramcap("diff", "a", "b").stdout.split())
    assert text.count("missing here") == 1 and "A: These files are missing" in text


def test_pinned_memory_is_what_the_driver_was_asked_for(machine):
    machine.run("", "start(); ok(cu.MemFreeHost(make(cu.MemHostAlloc, 64 * MIB, 0)))")
    assert machine.report()["processes"][0]["host_memory"]["pinned_peak"] == 64 * MIB


@pytest.mark.parametrize("take", ["tell(GIB + 512 * i, 512)", "make(cu.MemAllocAsync, 512, 0)"])
def test_a_kill_loses_nothing_on_a_network_disk_if_the_launcher_lives(machine, take):
    code = f"{POOL}; start()\nfor i in range(30000): {take}\ndie()"
    machine.run("", code, env=NETWORK, status=-signal.SIGKILL)
    assert machine.device()["tensor_peak"] == 30000 * 512
    assert machine.report()["processes"][0]["log_state"] == "whole"


def test_a_network_disk_that_does_not_answer_stalls_no_call(machine):
    code = f"""
        {POOL}; start()
        open("stalled", "w")
        kept = alloc(GIB)
        for i in range(60000): tell(kept, MIB); tell(kept, -MIB)
        for i in range(100): free(alloc(MIB))
        tell(kept, 5 * MIB)
        os.unlink("stalled")
    """
    machine.run("", code, env={**NETWORK, "STALL": machine.folder / "stalled"})
    assert not machine.report()["request"]["lower_bound"]
    assert sorted(site["allocations"] for site in machine.sites(kind="tensor")) == [1, 60000]
    assert (machine.device()["charged_last"], machine.device()["tensor_peak"]) == (
        GIB + CONTEXT,
        5 * MIB,
    )


def test_a_job_ends_though_the_disk_never_answers_again(machine):
    env = {
        **NETWORK,
        "LD_PRELOAD": f"{PROGRAMS}/libnetwork.so:{PROGRAMS.parent}/lib/libvramcap.so",
        "STALL": machine.folder / "stalled",
    }
    code = "start(); alloc(99 * GIB); open('stalled', 'w'); alloc(GIB); sys.exit(1)"
    job = machine.call(*machine.script(code), env=env, status=1)
    assert "the end of the log has not reached" in job.stderr
    assert machine.device()["charged_peak"] == GIB + CONTEXT
    assert machine.report()["job"]["exit_status"] == 1
    (machine.folder / "stalled").unlink()


def test_a_short_process_takes_one_block_of_disk(machine):
    machine.run("--limit 2G", [PROGRAMS / "linked"])
    assert [os.stat(log).st_blocks * 512 for log in machine.logs()] == [4096]
