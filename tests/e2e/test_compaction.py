"""Logs at --log-max."""

import json
import os
import re
import signal

import pytest

from disks import disk_env, either_disk
from harness import CONTEXT, KIB, MIB, PROGRAMS, ROOT, lines_of, wait_until

pytestmark = pytest.mark.simulated
SEEDS = range(int(os.environ.get("SEEDS", 3)))
NOTE = "To stay within --log-max"
# These leave no room for checkpoints, which would keep a slow block too.
CROWD = "for _ in range(40): [free(each) for each in [alloc(1) for _ in range(1500)]]"
# A pile's passes cannot be counted once they are compacted.
PASSES_OR_BLOCKS = r"Each of \d+ passes .*? mostly|It is \d+ blocks; the most were made"
VARYING = {"time", "peak_time", "pid", "parent_pid", "start", "log", "host_memory", "uuid", "gpu"}
VARYING.add("unexplained")  # which failures get a walk of the heap depends on their times


def steady(value):
    """Without what differs between any two runs, and with lists of sites in one order."""
    if isinstance(value, dict):
        kept = {key: steady(item) for key, item in value.items() if key not in VARYING}
        if "sites" in kept:
            kept["sites"].sort(key=lambda site: json.dumps(site, sort_keys=True))
        return kept
    return [steady(item) for item in value] if isinstance(value, list) else value


def assert_same_story(machine):
    assert NOTE in machine.text("small") and NOTE not in machine.text("whole")
    assert "stopped" not in machine.text("small")
    for moment in "peak", "refusal", "end":
        small, whole = (machine.report("--at", moment, log) for log in ("small", "whole"))
        for part in "gpus", "processes", "request":
            assert steady(small[part]) == steady(whole[part]), (moment, part)
        for report in small, whole:
            report["findings"] = [f for f in report["findings"] if f["kind"] != "growth"]
            for finding in report["findings"]:
                finding["text"] = re.sub(PASSES_OR_BLOCKS, "", finding["text"])
        assert steady(small["findings"]) == steady(whole["findings"])
    labels = [
        [line.partition(" in ")[2] for line in text.splitlines() if "at the peak of" in line]
        for text in (machine.vramcap("report", log).stdout for log in ("small", "whole"))
    ]
    assert labels[0] == labels[1]


@either_disk
@pytest.mark.parametrize("seed", SEEDS)
def test_a_log_at_its_bound_tells_what_a_whole_one_does(machine, disk, seed):
    job = [machine.python, ROOT / "tests/e2e/jobs/churn.py", seed, 30_000]
    for flags in "--log whole", "--log small --log-max 1M":
        limit = f"--limit {460 + 30 * (seed % 5)}M"
        said = machine.run(
            f"{limit} {flags}", job, env=disk_env(disk), status=-signal.SIGKILL
        ).stderr
        assert "stops here" not in said
    assert all(gpu["refusals"] > 2 for gpu in machine.report("whole")["gpus"])
    assert_same_story(machine)


@pytest.mark.parametrize("seed", SEEDS)
def test_so_does_one_with_every_family_of_calls(machine, seed):
    job = [PROGRAMS / "stress", seed, 1, 500, "mixed"]
    for flags in "--log whole", "--log small --log-max 1M":
        machine.run(f"--limit 100M {flags}", job, env={"CUDASIM_CONTEXT_MIB": 8})
    assert_same_story(machine)


def assert_counted_or_owned_up_to(machine, counted, made):
    """On a busy machine, a job that does nothing but allocate may outrun the compactor."""
    assert counted == made or (counted < made and "outran its log" in machine.text())


def disk_used(machine):
    """By the one process's log and its replacement. A rename between two looks could count one twice."""
    sizes = {}
    for path in machine.folder.glob("vramcap-logs/*/*"):
        try:
            status = path.stat()
        except FileNotFoundError:
            return 0
        if not path.name.startswith("launcher."):
            sizes[path] = status
    try:
        if any(path.stat().st_ino != status.st_ino for path, status in sizes.items()):
            return 0
    except FileNotFoundError:
        return 0
    return sum(status.st_size for status in sizes.values())


@either_disk
def test_a_long_job_stays_in_its_bound_and_keeps_its_first_peak_and_its_leak(machine, disk):
    events = int(os.environ.get("EVENTS", 2**21))
    most = MIB if events < 10**8 else 256 * MIB
    command = machine.wrapped(f"--limit 1G --log-max {most}", [PROGRAMS / "week", events])
    job = machine.start(*command, env=disk_env(disk))
    used = []
    wait_until(lambda: used.append(disk_used(machine)) or job.poll() is not None, "the end", 3600)
    assert job.returncode == 0 and "stops here" not in job.stderr.read()
    assert most // 4 < max(used) <= most
    assert not list(machine.folder.glob("vramcap-logs/*/*.new"))

    device = machine.device()
    assert (device["charged_peak"], device["tensor_peak"]) == (CONTEXT + 512 * MIB, 400 * MIB)
    assert device["refusals"] == 1
    sites = {site["place"]["function"]: site for site in machine.sites(kind="tensor")}
    leaks = min(events // 2 >> 14, 1024)
    assert sites["early_peak"]["bytes_at_peak"] == 400 * MIB
    assert sites["leak"]["bytes_at_end"] == leaks * 64 * KIB
    assert_counted_or_owned_up_to(machine, sites["churn"]["allocations"], events // 2)


def test_growth_is_still_found(machine):
    code = """
        start()
        for step in range(40000):
            free(alloc(4 * MIB))
            if step % 100 == 0: alloc(2 * MIB)
    """
    machine.run("--log-max 1M", code)
    assert NOTE in machine.text()
    assert lines_of(machine.findings()["growth"], "job1.py") == [5]


def test_the_timeline_keeps_a_spike_that_is_not_the_peak(machine):
    code = """
        start()
        for size in 2000, 1000, 0:
            size and free(alloc(size * MIB))
            for _ in range(20000): free(alloc(4 * MIB))
    """
    machine.run("--log-max 1M", code)
    events = json.loads(machine.vramcap("export", "--format", "perfetto").stdout)["traceEvents"]
    figures = {value for e in events if e["ph"] == "C" for value in e["args"].values()}
    assert {CONTEXT + 2000 * MIB, CONTEXT + 1000 * MIB} <= figures


CHILDREN = {
    "refused": "alloc(700 * MIB); same(alloc(2 * GIB), None)",
    "out of tensors": "alloc(700 * MIB); import churn; churn.fail(GIB, 0, 0, 1)",
}


@pytest.mark.parametrize("child", CHILDREN.values(), ids=CHILDREN)
def test_each_process_keeps_what_it_held_at_the_jobs_peak_and_refusal(machine, child):
    code = f"""
        import subprocess
        start()
        if len(sys.argv) > 1:
            if sys.argv[1] == "peak": {child}
            sys.exit()
        free(alloc(400 * MIB))
        during = alloc(100 * MIB)
        subprocess.run([sys.executable, __file__, "peak"], check=True)
        subprocess.run([sys.executable, __file__, "takes the same slot"], check=True)
        free(during)
        {CROWD}
    """
    machine.run("--job-limit 2G --log-max 2M", code)
    assert NOTE in machine.text()
    (gpu,) = machine.report()["gpus"]
    assert gpu["charged_peak"] == 2 * CONTEXT + 800 * MIB
    for moment in "peak", "refusal":
        held = {lines_of(s, "job1.py")[0]: s["bytes_at"] for s in machine.sites("--at", moment)}
        assert (held[5], held[7], held[8]) == (700 * MIB, 0, 100 * MIB)


def test_a_peer_that_is_slow_to_exit_does_not_move_the_jobs_peak(machine):
    code = f"""
        import subprocess
        from ctypes import c_size_t, c_void_p
        start()
        if len(sys.argv) > 1:
            alloc(700 * MIB); os.write(2, b"."); input()
            # The exit's last step is to flush this, into a pipe that is too small for it.
            c = ctypes.CDLL(None); c.fdopen.restype = c.malloc.restype = c_void_p
            out = c_void_p(c.fdopen(1, b"w"))
            c.setvbuf(out, c_void_p(c.malloc(MIB)), 0, c_size_t(MIB)); c.fputs(b"." * 200000, out)
            sys.exit()
        free(alloc(400 * MIB)); during = alloc(100 * MIB)
        child = subprocess.Popen([sys.executable, __file__, "child"], stdin=-1, stdout=-1, stderr=-1)
        child.stderr.read(1); free(during)
        child.stdin.write(b"\\n"); child.stdin.close(); child.stdout.read(1)
        free(alloc(200 * MIB)); child.stdout.read(); child.wait()
        {CROWD}
    """
    machine.run("--job-limit 2G --log-max 2M", code)
    assert NOTE in machine.text()
    assert machine.report()["gpus"][0]["charged_peak"] == 2 * CONTEXT + 800 * MIB


def test_the_launchers_log_keeps_the_hosts_peaks(machine):
    code = """
        import glob, subprocess
        (log,) = glob.glob("vramcap-logs/*/launcher.*")
        first = os.stat(log).st_ino
        big = subprocess.Popen([sys.executable, "-c", "import time; x = b'x' * 2**28; time.sleep(2)"])
        print(big.pid, big.wait())
        while os.stat(log).st_ino == first:
            subprocess.run(["sh", "-c", "for i in $(seq 400); do sleep 1 & done; wait"])
        sys.exit(3)
    """
    big = int(machine.run("--log-max 1M", code, status=3).stdout.split()[0])
    report = machine.whole_report()
    assert report["job"]["exit_status"] == 3 and report["job"]["host_used_peak"] > 256 * MIB
    (process,) = [process for process in report["processes"] if process["pid"] == big]
    assert process["host_memory"]["resident_peak"] > 256 * MIB


def test_a_forked_child_keeps_no_replaced_log_on_disk(machine):
    code = """
        start()
        if not os.fork(): os._exit(".vramcap" in open("/proc/self/maps").read())
        same(os.wait()[1], 0)
        assert ".vramcap" in open("/proc/self/maps").read()
    """
    machine.run("", code)


def test_many_threads_never_stop_the_log_and_what_it_drops_is_owned_up_to(machine):
    job = machine.run("--limit 1G --log-max 1M", [PROGRAMS / "week", 2**16, 32])
    assert "stops here" not in job.stderr
    sites = [s for s in machine.sites(kind="tensor") if s["place"]["function"] == "churn"]
    assert_counted_or_owned_up_to(machine, sum(site["allocations"] for site in sites), 32 * 2**15)


def test_a_file_that_is_loaded_again_and_again_is_logged_once(machine):
    code = f"""
        import _ctypes
        start()
        for _ in range(20):
            plugin = ctypes.CDLL("{PROGRAMS}/libplugin_a.so"); plugin.work(); _ctypes.dlclose(plugin._handle)
    """
    machine.run("", code)
    assert machine.logs()[0].read_bytes().count(b"/libplugin_a.so\0") == 1


def test_stacks_that_never_repeat_do_not_fill_the_log(machine):
    code = """
        start()
        alloc(64 * MIB)
        for step in range(20000):
            exec(compile("free(alloc(4 * MIB))", f"cell{step}", "exec"))
        alloc(32 * MIB)
    """
    assert "stops here" not in machine.run("--log-max 2M", code).stderr
    held = {s["bytes_at_end"]: lines_of(s, "job1.py") for s in machine.sites() if s["bytes_at_end"]}
    assert held == {64 * MIB: [3], 32 * MIB: [6]}
    assert sum(site["allocations"] for site in machine.sites()) == 20002


@either_disk
def test_a_log_stops_at_its_bound_if_what_is_held_does_not_fit(machine, disk):
    code = "start()\nfor _ in range(30000): alloc(1)\nsame(alloc(2 * GIB), None)"
    job = machine.run("--limit 2G --log-max 1M", code, env=disk_env(disk))
    assert job.stderr.count("stops here") == 1
    assert MIB * 0.99 < disk_used(machine) <= MIB
    assert "could not be compacted (what is held does not fit)" in machine.text()


def test_a_report_is_whole_while_the_log_is_being_replaced(machine):
    job = machine.start(*machine.wrapped("--limit 1G --log-max 2M", [PROGRAMS / "week", 2**40]))
    wait_until(lambda: machine.logs() and NOTE in machine.text(), "a compaction")
    for _ in range(30):
        (process,) = machine.report()["processes"]
        assert process["log_state"] == "whole"
        assert process["devices"][0]["tensor_peak"] == 400 * MIB
    assert job.poll() is None


def test_the_compacted_sample_of_format_1_still_opens_whole(machine):
    report = machine.report(ROOT / "tests/samples/format-1-compacted")
    (process,) = report["processes"]
    assert process["log_state"] == "whole"
    figures = [(gpu["charged_peak"], gpu["tensor_peak"], gpu["refusals"]) for gpu in report["gpus"]]
    assert figures == [(460 * MIB, 335572192, 131), (460 * MIB, 338506999, 65)]
    assert sum(site["bytes_at_end"] for site in process["sites"]) == 1172392867
    assert sum(site["allocations"] for site in process["sites"]) == 4521
