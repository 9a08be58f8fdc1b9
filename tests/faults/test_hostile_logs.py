"""An admin opens, as root, a log that was written to do harm."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from forge import Log
from harness import GIB, MIB, PROGRAMS, VRAMCAP, wait_until

ALICE, BOB = 61001, 61002
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")

VIEWS = [
    ["report", "--all", "--stacks", "--at", "refusal"],
    ["report", "--json"],
    ["report", "--html", "page.html"],
    ["diff", "--all", "plain.vramcap"],
    ["diff", "--json", "plain.vramcap"],
    ["export", "--format", "perfetto"],
    ["export", "--format", "folded", "--stacks"],
    ["export", "--format", "csv"],
    ["jobs"],
    ["jobs", "--json"],
]


def start():
    return Log().command().gpu()


def show(machine, view, job):
    """All that a view writes."""
    page = machine.folder / "page.html"
    page.write_text("")
    start().alloc(1).save(machine.folder / "plain.vramcap")
    result = machine.vramcap(*view, job)
    return result.stdout + result.stderr + page.read_text()


@pytest.mark.parametrize("view", VIEWS, ids=" ".join)
def test_no_text_of_a_log_can_drive_the_terminal(machine, view):
    evil = "\x1b]0;\x07\r\x9b\x7f\u202e\u200f%n".encode() + b"\x9b\xff"
    log = Log(host=evil).command(evil, evil, evil).gpu(name=evil).gpu(1, 1)
    text = log.text(evil)
    native = log.native(0, log.module(evil), 1)
    stack = log.operation(log.python(native, text, text, 1), text, text)
    log.mark(evil).note(evil).note(evil, code=10).reservation(evil)
    log.sample(1, evil[:15], reserved=64 * GIB).sample(2, evil[:15])
    log.alloc(1, stack, GIB).alloc(2, stack, GIB, kind=9).alloc(3, native).refusal(stack)
    job = machine.folder / os.fsdecode(evil)
    log.save(job / os.fsdecode(evil + b".vramcap"))
    Log(pid=2).gpu(0, 2).record(7, "").save(job / os.fsdecode(evil + b"2.vramcap"))
    (job / os.fsdecode(evil + b"3.vramcap")).write_bytes(evil)
    output = show(machine, view, job)
    assert re.findall("[\x00-\x08\x0b-\x1f\x80-\x9f\u202e\u200f]", output) == []
    assert "%n" in output


# What each of these makes grows in step with `count`.
def many_gpus(count):
    for pid in range(count // 64):
        log = Log(pid).command()
        text = log.text(b"a.py")
        for index in range(64):
            stack = log.python(0, text, text, 64 * pid + index + 1)
            log.gpu(index, 64 * pid + index).alloc(1, stack, GIB, index).refusal(stack, index)
        yield log


def many_peers(count):
    processes = range(1, count // 8)
    yield from (Log(pid).command().gpu().alloc(1) for pid in processes)
    log = start()
    log.time += 10**6
    for _ in range(8):
        log.peers(processes)
    for _ in range(count):
        log.peers([])
    yield log


def many_sites(count):
    log = start()
    text = log.text(b"a.py")
    for line in range(count):
        log.alloc(line, log.python(0, text, text, line + 1)).refusal()
    yield log


def many_tasks_notes_and_marks(count):
    log = start()
    for number in range(count):
        text = b"%d" % number
        log.sample(number).note(text).note(text, code=8).mark(text).reservation(text)
    yield log


def many_modules_and_gauges(count):
    log = start()
    for number in range(count):
        stack = log.native(0, log.module(b"/missing/%d" % number), 1)
        log.gauge(number, MIB, stack).gauge(0, number * MIB, stack)
    yield log.gauge(0, 0)


def colliding_blocks(count):
    """With the low or the high half of hash_word(0, block) the same for all."""
    inverse = pow(0x9E3779B97F4A7C15, -1, 2**64)
    log = start()
    for number in range(count):
        for wanted in number, number << 32:
            mixed = wanted ^ wanted >> 29 ^ wanted >> 58
            log.alloc(mixed * inverse % 2**64 ^ 0x5BD1E995)
    yield log


def steps(machine, *command):
    """The blocks of code that it runs: unlike time, that changes by less than half under load."""
    tool = ["valgrind", "--tool=none", "--stats=yes", "--vex-guest-chase=no"]
    checks = re.findall(r"scheduler: ([\d,]+) event checks", machine.call(*tool, *command).stderr)
    return sum(int(count.replace(",", "")) for count in checks)


@pytest.mark.parametrize(
    "make",
    [
        many_gpus,
        many_peers,
        many_sites,
        many_tasks_notes_and_marks,
        many_modules_and_gauges,
        colliding_blocks,
    ],
)
def test_work_grows_in_step_with_the_logs(machine, make):
    work = []
    for count in 1024, 8192:
        for number, log in enumerate(make(count)):
            log.save(machine.folder / f"{count}/{number}.vramcap")
        work.append(steps(machine, VRAMCAP, "report", "--all", count))
    assert work[1] < 16 * work[0]  # 8 if linear, and 64 if quadratic


def deep_sites(count, text):
    log = start()
    name = log.text(text)
    stack = 0
    for line in range(319):
        stack = log.python(stack, name, name, line)
    for line in range(count):
        log.alloc(line, log.python(stack, name, name, line))
    return log


def test_a_small_log_that_unfolds_to_a_huge_report_is_stopped(machine):
    log = deep_sites(2000, b"x" * 4000).save(machine.folder / "job/a.vramcap")
    job = machine.start(VRAMCAP, "report", "--all", "--stacks", log, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(job.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 1
    assert "logs of their size may take" in job.stderr.read()
    assert usage.ru_maxrss * 1024 < 1.5 * GIB


def test_a_small_log_that_unfolds_to_an_endless_report_is_stopped(machine):
    log = deep_sites(10_000, b"\xff" * 4000).save(machine.folder / "job/a.vramcap")
    report = machine.vramcap("report", "--json", log, stdout=subprocess.DEVNULL, status=1)
    assert "more than the time that logs of their size may take" in report.stderr


def naming(source=b"", program=None, address=1):
    """A log whose one site is line 1 of `source`, or an address in `program`."""
    log = start()
    if program:
        status = program.stat()
        module = log.module(program, status.st_size, int(status.st_mtime))
        return log.alloc(1, log.native(0, module, address))
    name = log.text(bytes(source))
    return log.alloc(1, log.python(0, name, name, 1))


def test_pipes_devices_and_huge_files_that_a_log_names_are_not_opened(machine):
    pipe, huge = machine.folder / "pipe.py", machine.folder / "huge.py"
    os.mkfifo(pipe)
    huge.write_text("the first line")
    os.truncate(huge, 100 * GIB)
    for number, path in enumerate([pipe, Path("/dev/zero"), Path("/proc/self/limits"), huge]):
        naming(source=path).save(machine.folder / f"job/source{number}.vramcap")
        if number < 2:
            naming(program=path).save(machine.folder / f"job/program{number}.vramcap")
    (machine.folder / "job/link.vramcap").symlink_to("/dev/zero")
    trace = machine.folder / "trace"
    strace = ["strace", "-f", "-o", trace, "-e", "trace=open,openat"]
    report = machine.call(*strace, VRAMCAP, "report", "--all", "job", "job/link.vramcap")
    assert "huge.py:1" in report.stdout and "not following the link" in report.stderr
    assert "link.vramcap: it is not a regular file" in " ".join(report.stdout.split())
    opened = re.sub(".*(O_PATH|O_DIRECTORY).*", "", trace.read_text())
    assert not re.findall(r"pipe\.py|huge\.py|/dev/zero|self/limits|link\.vramcap", opened)


@pytest.mark.parametrize(
    ("name", "first", "is_shown"),
    [("a.py", "", True), ("A.CU", "", True), ("train", "#!", True), ("id_rsa", "", False)],
)
def test_only_source_code_is_quoted_whatever_a_link_calls_it(machine, name, first, is_shown):
    (machine.folder / name).write_text(f"{first}hunter2\n")
    (machine.folder / "link.py").symlink_to(name)
    for path in name, "link.py":
        log = naming(source=machine.folder / path).save(machine.folder / "job/a.vramcap")
        assert ("hunter2" in machine.text(log)) == is_shown


@pytest.fixture
def public(machine):
    """A folder that other users can reach."""
    folder = Path(machine.call("mktemp", "-d").stdout.strip())
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


def address_of(machine, program, name):
    return int(re.search(rf"(\w+) [Tt] {name}\n", machine.call("nm", program).stdout)[1], 16) + 4


@as_root
@pytest.mark.parametrize(("owner", "is_shown"), [(ALICE, True), (BOB, False), (0, False)])
def test_root_quotes_only_what_the_logs_owner_can_read(machine, public, owner, is_shown):
    private = public / "private"
    private.mkdir(mode=0o700)
    os.chown(private, owner, owner)
    (private / "settings.py").write_text("hunter2\n")
    program = Path(shutil.copy(PROGRAMS / "libplugin_a.so", private))
    logs = [
        naming(source=private / "settings.py"),
        naming(program=program, address=address_of(machine, program, "look_up")),
    ]
    for number, log in enumerate(logs):
        os.chown(log.save(public / f"job/{number}.vramcap"), ALICE, ALICE)
    text = machine.text(public / "job")
    assert ("hunter2" in text, "look_up" in text) == (is_shown, is_shown)

    os.chown(start().save(public / "job/other.vramcap"), BOB, BOB)
    assert "hunter2" not in machine.text(public / "job")


@as_root
@pytest.mark.parametrize(("owner", "is_followed"), [(ALICE, False), (BOB, True), (0, True)])
def test_a_users_link_to_anothers_log_or_job_is_not_followed(machine, owner, is_followed):
    bobs = Log().command(b"secret").save(machine.folder / "bob/a.vramcap")
    for path, link in (bobs, "job/a.vramcap"), (bobs.parent, "jobs/job"):
        link = machine.folder / link
        link.parent.mkdir()
        link.symlink_to(path)
        os.chown(path, BOB, BOB)
        os.lchown(link, owner, owner)
        report = machine.vramcap("report", link.parent, status=0 if is_followed else 1)
        assert ("secret" in report.stdout) == is_followed


@pytest.fixture
def stalling(machine):
    """A log that names a program whose debug information is a pipe, and then a sound one."""
    program, pipe = machine.folder / "program", machine.folder / "program.debug"
    pipe.write_text("")
    strip = ["objcopy", "--strip-debug", f"--add-gnu-debuglink={pipe}"]
    machine.call(*strip, PROGRAMS / "libplugin_b.so", program)
    pipe.unlink()
    os.mkfifo(pipe)
    naming(program=program).save(machine.folder / "job/1.vramcap")
    sound = PROGRAMS / "libplugin_a.so"
    naming(program=sound, address=address_of(machine, sound, "look_up")).save(
        machine.folder / "job/2.vramcap"
    )
    return machine.start(VRAMCAP, "report", "job")


def test_a_crash_while_reading_a_program_costs_only_its_names(machine, stalling):
    children = Path(f"/proc/{stalling.pid}/task/{stalling.pid}/children")
    os.kill(int(wait_until(children.read_text, "the deputy")), 9)
    report = machine.finish(stalling)
    assert "program: reading it ended in a crash" in report.stderr
    assert "look_up" in report.stdout


def test_a_program_that_stalls_its_reader_costs_only_its_names(machine, stalling):
    report = machine.finish(stalling)
    assert "program: reading it took more than 30 s" in report.stderr
    assert "look_up" in report.stdout


def test_a_report_never_asks_a_server_for_debug_information(machine):
    program = machine.folder / "program"
    machine.call("objcopy", "--strip-debug", PROGRAMS / "libplugin_a.so", program)
    log = naming(program=program, address=address_of(machine, program, "look_up"))
    log.save(machine.folder / "job/a.vramcap")
    env = {"DEBUGINFOD_URLS": f"file://{machine.folder}/server", "DEBUGINFOD_CACHE_PATH": "cache"}
    strace = ["strace", "-f", "-e", "trace=%network,%file"]
    report = machine.call(*strace, VRAMCAP, "report", "job", env=env)
    assert "look_up" in report.stdout
    assert not re.findall(r'connect\(|/server|"cache', report.stderr)
