"""`vramcap run` as a stand-in for its job: status, signals, streams and settings."""

import os
import select
import signal

import pytest

from harness import LIBRARY, PROGRAMS, ROOT, VRAMCAP, has_ended, process_state, wait_until

COUNTER = """
    import time
    signal.pthread_sigmask(signal.SIG_BLOCK, [{0}])
    print(os.getpid(), flush=True)
    count = 0
    while signal.sigtimedwait([{0}], 0.6 if count else 30): count += 1
    print(count)
"""


@pytest.mark.parametrize("status", [0, 3, 125, 255])
def test_the_exit_status_is_passed_on_and_recorded(machine, status):
    machine.run("", ["sh", "-c", f"exit {status}"], status=status)
    assert machine.report()["job"]["exit_status"] == status


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGSEGV])
def test_a_fatal_signal_is_raised_again_and_recorded(machine, number):
    machine.run(
        "", f"signal.signal(2, signal.SIG_DFL); os.kill(os.getpid(), {number:d})", status=-number
    )
    assert f"Killed by {number.name}" in machine.text()


def test_a_command_that_cannot_start_exits_as_env_does(machine):
    assert "cannot run nothing-here" in machine.run("", ["nothing-here"], status=127).stderr
    machine.run("", [machine.folder], status=126)
    machine.vramcap("run", "--limit", "1G", status=125)
    assert "--limt" in machine.vramcap("run", "--limt", "1G", "true", status=125).stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGRTMIN])
@pytest.mark.parametrize("target", ["launcher", "group", "each process"])
def test_the_job_gets_a_signal_exactly_once(machine, number, target):
    job = machine.launch("", COUNTER.format(int(number)))
    if target == "group":
        os.killpg(job.pid, number)
    else:
        job.send_signal(number)
    if target == "each process":
        with open(f"/proc/{job.pid}/task/{job.pid}/children") as children:
            for pid in children.read().split():
                os.kill(int(pid), number)
    assert (job.stdout.read(), job.wait()) == ("1\n", 0)


def test_a_job_that_leaves_the_group_still_gets_its_signals(machine):
    job = machine.launch("", "    os.setpgid(0, 0)" + COUNTER.format(15))
    os.killpg(job.pid, signal.SIGTERM)
    assert job.stdout.read() == "1\n"


def test_the_job_dies_with_its_launcher_and_the_report_does_not_guess_why(machine):
    job = machine.launch("", "import time; start(); print(os.getpid(), flush=True); time.sleep(99)")
    assert "Still running" in machine.text()
    job.kill()
    job.wait()
    wait_until(lambda: has_ended(int(job.first)), "the job's end")
    assert "No end was recorded" in machine.text()


@pytest.mark.parametrize("send", [os.killpg, os.kill])
def test_ctrl_z_stops_both_and_a_continue_resumes_both(machine, send):
    job = machine.launch("", "pause(os.getpid())", start_new_session=False, preexec_fn=os.setpgrp)
    pids = [job.pid, int(job.first)]
    send(job.pid, signal.SIGTSTP)
    wait_until(lambda: [process_state(pid) for pid in pids] == ["T", "T"], "the stop")
    send(job.pid, signal.SIGCONT)
    job.communicate("\n", timeout=60)
    assert job.returncode == 0


def test_the_job_inherits_masks_dispositions_descriptors_and_group(machine):
    def prepare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        os.close(0)

    for command in ["grep", "^Sig[BIC]", "/proc/self/status"], ["ls", "/proc/self/fd"]:
        plain = machine.call(*command, preexec_fn=prepare).stdout
        assert machine.run("--limit 1G", command, preexec_fn=prepare).stdout == plain
    job = machine.launch("", "print(os.getpgrp())")
    assert int(job.first) == job.pid


def test_closing_standard_output_reaches_the_reader_while_the_job_lives(machine):
    job = machine.launch("", "print(1, flush=True); os.close(1); sys.stdin.read()")
    assert select.select([job.stdout], [], [], 60)[0] and job.stdout.read() == ""


def test_the_users_own_preload_stays_first_and_ours_is_there_once(machine):
    own = f"{PROGRAMS}/libnetwork.so"
    job = machine.run("", ["printenv", "LD_PRELOAD"], env={"LD_PRELOAD": f"{LIBRARY} {own}"})
    assert job.stdout == f"{own}:{LIBRARY}\n"


def test_the_summary_goes_to_standard_error_and_names_the_log(machine):
    job = machine.vramcap("run", "--limit", "2G", PROGRAMS / "linked")
    *_, headline, hint = job.stderr.splitlines()
    assert headline.startswith("vramcap: GPU 0: peak ") and headline.endswith(
        "limit 2.0 GiB, 1 refusal"
    )
    assert "limit 2.0 GiB" in machine.text(hint.split()[-1])
    assert machine.vramcap("run", "true", env={"VRAMCAP_QUIET": " Yes\r"}).stderr == ""


BAD_SIZES = [
    "lots",
    "-1G",
    "4X",
    "1,5G",
    "99999999999T",
    "101%",
    "",
    "4096",
    "0",
    "1=",
    "x=1G",
    "4G,",
]


@pytest.mark.parametrize("size", BAD_SIZES)
def test_a_bad_size_never_means_no_limit(machine, size):
    job = machine.vramcap("run", "--limit", size, "touch", "ran", status=125)
    assert job.stderr.startswith(f'vramcap: --limit: cannot use "{size}": ')
    machine.run("", ["touch", "ran"], env={"VRAMCAP_JOB_LIMIT": size}, status=125)
    assert not (machine.folder / "ran").exists()
    assert machine.vramcap("env", "--user-limit", size, status=2).stdout == ""

    child = ["env", "-u", "VRAMCAP_LIMIT", *machine.script("same(cu.Init(0), 1)")]
    job = machine.call(*child, env={"LD_PRELOAD": LIBRARY, "VRAMCAP_LIMIT": size})
    assert job.stderr.startswith(f'vramcap: VRAMCAP_LIMIT: cannot use "{size}": ')


@pytest.mark.parametrize("flags", ["--managed maybe", "--record pyhton", "--log-max 5%", "--log="])
def test_other_bad_values_are_named(machine, flags):
    assert (
        f"{flags.split()[0].rstrip('=')}: cannot use"
        in machine.run(flags, ["true"], status=125).stderr
    )


def test_a_flag_and_a_variable_give_the_smaller_limit_and_else_the_flag_wins(machine):
    for flag, variable in ("2G", " 3 gib\r\n"), ("3G", "2147483648.000000"):
        env = {"VRAMCAP_LIMIT": variable, "VRAMCAP_LOG": "unused", "VRAMCAP_NO_LOG": "1"}
        job = machine.run(f"--limit {flag} --no-log --log here", [PROGRAMS / "linked"], env=env)
        assert job.stdout.startswith("2147483648 ")
    machine.run("--log later --no-log", ["true"])
    assert sorted(p.name for p in machine.folder.iterdir() if p.name != "cards") == [
        "here",
        "state",
    ]


@pytest.mark.parametrize("command", ["run", "env", "report", "jobs", "top", "doctor"])
def test_each_command_has_help_and_rejects_unknown_options(machine, command):
    assert machine.vramcap(command, "--help").stdout.startswith(f"usage: vramcap {command}")
    machine.vramcap(command, "--nonsense", status=125 if command == "run" else 2)


@pytest.mark.simulated
def test_an_installed_tree_works_after_it_is_moved(machine):
    build = VRAMCAP.parent.parent
    machine.call(
        "make",
        "-s",
        "-C",
        ROOT,
        "install",
        f"BUILD={build}",
        f"DESTDIR={machine.folder}",
        "PREFIX=/a",
    )
    moved = (machine.folder / "a").rename(machine.folder / "b")
    assert (moved / "share/man/man1/vramcap.1").stat().st_size
    job = machine.call(moved / "bin/vramcap", "run", "--limit", "2G", PROGRAMS / "linked")
    assert job.stdout.startswith("2147483648 ")
