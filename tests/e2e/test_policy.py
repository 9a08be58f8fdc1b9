"""The policy file, and what is taken from a scheduler, here with scripts for its clients.
tests/full has the real ones."""

import csv
import json
import os
import pwd
import socket
import time

import pytest

from harness import GIB, MIB, ROOT

pytestmark = pytest.mark.simulated
TOTAL = "ok(cu.Init(0)); print(make(cu.DeviceTotalMem_v2, 0) // MIB)"
USER = pwd.getpwuid(os.getuid()).pw_name


def set_policy(machine, text):
    (machine.folder / "bin").mkdir(exist_ok=True)
    head = f"state_dir = {machine.state}\nscheduler_bin = {machine.folder}/bin\n"
    (machine.folder / "site.conf").write_text(head + text)
    machine.env["VRAMCAP_POLICY"] = "site.conf"


def client(machine, name, output, first=""):
    path = machine.folder / "bin" / name
    path.write_text(
        f"#!/bin/sh\nPATH=/usr/bin:/bin\necho {name} >>asked\n{first}\ncat <<'END'\n{output}\nEND\n"
    )
    path.chmod(0o755)


def total(machine, flags="", **env):
    return int(machine.run(flags, TOTAL, env=env).stdout)


@pytest.mark.parametrize(
    ("text", "flags", "wanted"),
    [
        ("limit = 4G", "", 4096),
        ("limit\u00a0=\u00a04G", "", 4096),
        ("limit = 4G", "--limit 1G", 1024),
        ("limit = 4G", "--limit 8G --observe --no-follow", 4096),
        ("limit = 4G\nobserve = yes", "", 16384),
        ("limit = 4G\nobserve = yes", "--limit 8G", 8192),
        ("default_limit = 1G\nlimit = 4G", "", 1024),
        ("default_limit = 1G\nlimit = 4G", "--limit 2G", 2048),
        ("default_limit = 1G\nlimit = 4G", "--limit none", 1024),
        ("default_limit = 1G\nlimit = 4G", "--limit 8G --observe", 1024),
        (
            f"[user {USER}]\nlimit = 6G\n[group {os.getgid()}]\nlimit = 5G\n[default]\nlimit = 4G",
            "",
            6144,
        ),
        (f"limit = 4G\n[group {os.getgid()}]\nlimit = 5G\n[user someone]\nlimit = 6G", "", 5120),
        (f"limit = 4G\n[user {USER}]\nexempt = yes", "", 16384),
        ("limit = 4G\nenabled = no", "--limit 8G", 8192),
        ('\r\n[ Default ]\r\n\r\n  Job-Limit="4 GiB"  # ours\r\n\tQUIET: On ; too\r\n', "", 4096),
    ],
)
def test_a_user_can_tighten_the_policy_and_not_loosen_it(machine, text, flags, wanted):
    set_policy(machine, text)
    assert total(machine, flags) == wanted


def test_a_user_cannot_move_the_policys_quota_or_uncount_managed_memory(machine):
    set_policy(machine, "user_limit = 2G")
    machine.launch("", "start(); alloc(GIB); pause()")
    code = "start(); same(make(cu.MemAllocManaged, GIB, 1), None)"
    machine.run(f"--state-dir {machine.folder} --managed log", code)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("\nlimt = 4G", '4: there is no key "limt"'),
        ("[user other]\nlimit = 1,5G", '4: limit: cannot use "1,5G": a comma is ambiguous'),
        ("[users a]\nlimit = 1G", "4: this is in [users a]"),
        ("limit 4G", "3: this is neither a [section] nor a key = value"),
        ("limit = 1G\rjob_limit = 2G", "3: lines end in a carriage return alone"),
        ("limit =", "3: limit: it is empty"),
        ("limit = 1G\nLIMIT = 2G", "4: LIMIT is set twice"),
        ("observe = maybe", '3: observe: cannot use "maybe": write yes or no'),
        ("log_keep_days = 0", '3: log_keep_days: cannot use "0"'),
        ("log = /" + "x" * 300, "3: the line is longer than"),
        ("l\0i\0m\0", "3: this is not UTF-8 text"),
    ],
)
def test_a_broken_policy_is_named_with_its_line_and_stops_only_cuda(machine, text, error):
    set_policy(machine, text)
    error = f"{machine.folder}/site.conf:{error}"
    assert error in machine.run("", ["true"], status=125).stderr
    assert error in machine.vramcap("doctor", status=1).stdout
    setup = machine.vramcap("env", status=1).stdout
    job = machine.call(
        "sh", "-c", f"{setup}echo fine; {' '.join(machine.script('same(cu.Init(0), 1)'))}"
    )
    assert job.stdout == "fine\n" and error in job.stderr


def test_the_shipped_policy_is_frugal_unless_the_user_asks(machine):
    shipped = ROOT / "tools/site/vramcap.conf"
    (machine.folder / "p").write_text(shipped.read_text().replace("~/", f"{machine.folder}/%u/"))
    setup = machine.vramcap("env", "--policy", "p").stdout
    for line in "RECORD=native,python", "LOG_MAX=16M", f"LOG={machine.folder}/{USER}/vramcap-logs":
        assert f"export VRAMCAP_{line}\n" in setup
    assert (
        "RECORD=all\n"
        in machine.vramcap("env", "--policy", "p", env={"VRAMCAP_RECORD": "all"}).stdout
    )


def test_the_policy_says_who_reads_logs_and_how_long_they_stay(machine):
    set_policy(
        machine, f"log = {machine.folder}/vramcap-logs\nlog_readers = group\nlog_keep_days = 7"
    )
    machine.run("", "start()")
    machine.run("", "start()")
    old, recent = machine.logs()
    assert (old.stat().st_mode & 0o777, old.parent.stat().st_mode & 0o777) == (0o640, 0o750)
    for log, days in (old, 8), (recent, 6):
        for path in *log.parent.iterdir(), log.parent:
            os.utime(path, (time.time() - days * 86400,) * 2)
    machine.run("", ["true"])
    assert machine.logs() == [recent] and not old.parent.exists()


def grid_engine(machine, consumable, requests, usual="0"):
    entry = "<qstat_l_requests><CE_name>{}</CE_name><CE_doubleval>{}.000000</CE_doubleval></qstat_l_requests>"
    hard = "".join(entry.format(*item) for item in requests.items())
    lists = f"<JB_hard_resource_list>{hard}</JB_hard_resource_list>{entry.format('vram', 99 * MIB)}"
    client(machine, "qstat", f"<JB_job_number>7</JB_job_number>{lists}")
    client(
        machine,
        "qconf",
        f"vram vr MEMORY <= YES {consumable} {usual} 0\nmem_free mf MEMORY <= YES NO 0 0",
    )
    (machine.folder / "hosts").write_text(
        f"other 5 q@other\n{socket.gethostname()}.cluster 3 q@here\n"
    )
    machine.env.update(
        JOB_ID="7", SGE_TASK_ID="undefined", NSLOTS="8", PE_HOSTFILE="hosts", QUEUE="q"
    )


@pytest.mark.parametrize(
    ("consumable", "requests", "usual", "wanted"),
    [
        ("YES", {"vram": GIB}, "0", 3072),
        ("JOB", {"vram": GIB}, "0", 1024),
        ("JOB", {}, "2G", 2048),
        ("JOB", {}, "2g", 1907),
        ("YES", {}, "0", 6144),
    ],
)
def test_grid_engines_units_defaults_and_slots_on_this_node(
    machine, consumable, requests, usual, wanted
):
    set_policy(machine, "gpu_resource = vr\n[queue q]\ndefault_job_limit = 6G")
    grid_engine(machine, consumable, requests, usual)
    assert total(machine) == wanted


def test_a_site_can_have_mem_free_enforced_and_doctor_says_where_limits_come_from(machine):
    set_policy(machine, "gpu_resource = vram\nhost_resources = h_rss, mem_free\nlimit = 50%")
    grid_engine(machine, "JOB", {"vram": 4 * GIB, "mem_free": GIB})
    output = " ".join(machine.vramcap("doctor", env={"VRAMCAP_USER_LIMIT": "9G"}).stdout.split())
    assert "--job-limit 4096M, from the request to Grid Engine" in output
    assert "--host-limit 3072M, from the request to Grid Engine" in output
    assert f"--limit 50%, from {machine.folder}/site.conf:5" in output
    assert "--user-limit 9G, from VRAMCAP_USER_LIMIT" in output


def slurm(machine, lines, first=""):
    names = '[ "$2" = hostnames ] && { [ "$3" = "n[1-2]" ] && printf "n1\\nn2\\n"; exit 0; }'
    client(
        machine,
        "scontrol",
        "JobId=9\n" + "".join(f"     Nodes={line}\n" for line in lines),
        f"{first}\n{names}",
    )
    machine.env.update(SLURM_JOB_ID="9", SLURMD_NODENAME="n2")


@pytest.mark.parametrize(
    ("lines", "wanted"),
    [
        (["n2 Mem=1 GRES=gpu:a100:2(IDX:0-1),gpu_mem(CNT:4294967296)"], 4096),
        (["n2 GRES=old_gpu_mem(CNT:1048576),shard:a100:6(IDX:0)"], 3072),
        (
            ["n3 GRES=shard:1(IDX:0)", "n[4-5] GRES=shard:2(IDX:0)", "n[1-2] GRES=shard:4(IDX:0)"],
            2048,
        ),
        (["n2 GRES="], 16384),
    ],
)
def test_slurms_request_on_this_node(machine, lines, wanted):
    set_policy(machine, "shard_size = 512M")
    slurm(machine, lines)
    assert total(machine) == wanted


def test_a_request_can_be_divided_among_the_jobs_gpus(machine):
    set_policy(machine, "divide_among_gpus = yes")
    slurm(machine, ["n2 GRES=gpu_mem(CNT:4294967296)"])
    assert [total(machine), total(machine, CUDA_VISIBLE_DEVICES="1")] == [2048, 4096]


def test_tasks_that_start_together_ask_once_and_share_a_folder(machine):
    set_policy(machine, "")
    slurm(machine, ["n2 GRES=gpu_mem(CNT:4294967296)"], "sleep 0.3")
    tasks = [machine.start(*machine.wrapped("", TOTAL)) for _ in range(8)]
    assert [task.communicate()[0] for task in tasks] == ["4096\n"] * 8
    assert (machine.folder / "asked").read_text() == "scontrol\n"
    assert {log.parent.name for log in machine.logs()} == {"slurm-9"}


def test_a_step_on_another_node_gets_that_nodes_share(machine):
    set_policy(machine, "")
    slurm(machine, ["n2 GRES=gpu_mem(CNT:4294967296)"])
    first = {"VRAMCAP_INHERITED": "slurm-9@elsewhere::1024M::::----+", "VRAMCAP_JOB_LIMIT": "1024M"}
    setup = machine.vramcap("env", "--site", "slurm", "--policy", "site.conf", env=first).stdout
    assert "export VRAMCAP_JOB_LIMIT=4096M\n" in setup and "1024M" not in setup


@pytest.mark.parametrize("fault", ["sleep 99", "exit 1"])
def test_a_scheduler_that_does_not_answer_costs_a_warning_and_the_fallback(machine, fault):
    set_policy(machine, "scheduler_timeout = 1\nfallback_job_limit = 2G")
    slurm(machine, [], fault)
    job = machine.run("", TOTAL)
    assert job.stdout == "2048\n" and "the policy's fallback applies" in job.stderr


def test_jobs_gives_a_row_for_each_and_no_cell_becomes_a_formula(machine):
    machine.run("--job-limit 1G --host-limit 2G", "start(); alloc(100 * MIB); alloc(GIB)")
    machine.run("", ['=cmd"x,\n'], status=127)
    machine.run("", ["@sum"], status=127)
    rows = sorted(
        json.loads(machine.vramcap("jobs", "--json").stdout)["jobs"], key=lambda row: row["peak"]
    )
    keys = ["requested", "peak", "refusals", "host_requested", "user"]
    assert [rows[-1][key] for key in keys] == [GIB, 400 * MIB, 1, 2 * GIB, USER]
    table = list(csv.DictReader(machine.vramcap("jobs", "vramcap-logs").stdout.splitlines()))
    assert [list(row) for row in table] == [list(rows[0])] * 3
    assert sorted(row["command"] for row in table if not row["requested"]) == [
        "'=cmd\"x,\\x0a'",
        "'@sum",
    ]
    machine.vramcap("jobs", "missing", status=1)
