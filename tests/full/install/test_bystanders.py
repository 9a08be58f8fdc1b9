"""The machine's own programs and CPython's own tests, which must not notice the library."""

import re
import shutil
import subprocess
import sys

import pytest

from harness import VRAMCAP
from installing import need

# Every program of these packages is asked for its version.
PACKAGES = [
    "bash",
    "binutils",
    "binutils-x86-64-linux-gnu",
    "coreutils",
    "diffutils",
    "dpkg",
    "file",
    "findutils",
    "gcc",
    "gettext-base",
    "git",
    "grep",
    "gzip",
    "libc-bin",
    "make",
    "mawk",
    "patch",
    "perl-base",
    "procps",
    "sed",
    "strace",
    "tar",
    "util-linux",
    "xz-utils",
    "bsdextrautils",
]
# These do their work whatever the flags, or print what differs from run to run.
LEFT_OUT = re.compile(r"sbin/|/(git-)")
CPYTHON = [
    "test_subprocess",
    "test_os",
    "test_posix",
    "test_threading",
    "test_fork1",
    "test_mmap",
    "test_ctypes",
    "test_pty",
    "test_resource",
    "test_fcntl",
    "test_popen",
    "test_wait4",
    "test_atexit",
    "test_time",
    "test_faulthandler",
]


@pytest.fixture
def wrapped(machine):
    lines = machine.vramcap("env", "--job-limit=1G", "--host-limit=8G").stdout.splitlines()
    return dict(line[7:].split("=", 1) for line in lines)


def test_hundreds_of_programs_give_the_same_output_and_status(machine, wrapped):
    need(*PACKAGES)
    files = subprocess.check_output(["dpkg", "-L", *PACKAGES], text=True).split("\n")
    programs = [
        f
        for f in files
        if re.match(r"(/usr)?/bin/.", f) and shutil.which(f) and not LEFT_OUT.search(f)
    ]
    assert len(programs) >= 300

    def answer(program, env):
        ended = machine.call(program, "--version", env=env, status=None, stdin=subprocess.DEVNULL)
        return ended.returncode, ended.stdout, ended.stderr

    assert [
        program for program in programs if answer(program, wrapped) != answer(program, None)
    ] == []
    assert not (machine.folder / "vramcap-logs").exists()


def test_cpythons_tests_of_processes_and_threads_have_the_same_results(machine):
    need(f"libpython3.{sys.version_info.minor}-testsuite")
    command = ["/usr/bin/python3", "-m", "test", "-v", *CPYTHON]
    runs = []
    for name, wrapper in (
        ("plain", []),
        ("wrapped", [VRAMCAP, "run", "--job-limit=1G", "--no-follow"]),
    ):
        with open(machine.folder / name, "w") as output:
            runs.append(machine.start(*wrapper, *command, stdout=output, stderr=output))
    assert runs[0].wait() == runs[1].wait()
    plain, ours = (
        dict(
            re.findall(
                r"^\w+ \((\S+)\)(?:\n.*)? \.\.\. (ok|FAIL|ERROR|skipped)",
                (machine.folder / name).read_text(errors="replace"),
                re.MULTILINE,
            )
        )
        for name in ("plain", "wrapped")
    )
    assert list(plain.values()).count("ok") > 1000
    assert {
        name: (plain[name], ours[name])
        for name in plain.keys() & ours.keys()
        if plain[name] != ours[name]
    } == {}
