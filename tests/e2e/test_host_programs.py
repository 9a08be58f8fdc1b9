"""Programs that the library must not harm, whatever they are built with or run under."""

import os
import pty
import select
import signal
import subprocess
import time

import pytest

from harness import LIBRARY, PROGRAMS, VRAMCAP

UNUSUAL = PROGRAMS / "unusual"
HELLO = '#include <stdio.h>\nint main(void) { puts("hello"); return 3; }'
START_32 = '.globl _start\n_start: push $text; call puts; push $3; call exit\ntext: .string "hello"'


def compiled(machine, *command, source=HELLO):
    subprocess.run(
        [*command, "-", "-o", machine.folder / "program"], input=source.encode(), check=True
    )
    return machine.folder / "program"


def assert_as_unwrapped(machine, command, status=0, **options):
    plain = machine.call(*command, status=status, **options)
    wrapped = machine.run("--job-limit 1G", command, status=status, **options)
    assert (wrapped.stdout, wrapped.stderr) == (plain.stdout, plain.stderr)
    return plain.stdout


def test_libc_runs_as_a_program(machine):
    libc = machine.call("cc", "-print-file-name=libc.so.6").stdout.strip()
    assert "GNU C Library" in assert_as_unwrapped(machine, [libc])


def test_a_program_built_with_address_sanitizer_runs_and_is_capped(machine):
    program = compiled(machine, "cc", "-xc", "-fsanitize=address")
    assert assert_as_unwrapped(machine, [program], 3, env={"ASAN_OPTIONS": "detect_leaks=0"})
    job = machine.run("--limit 1G", [PROGRAMS / "linked_address"])
    assert job.stdout == f"{1 << 30} 2\n"


@pytest.fixture(params=["musl", "32-bit"])
def foreign(request, machine):
    if request.param == "musl":
        return compiled(machine, "musl-gcc", "-xc")
    flags = [
        "-m32",
        "-nostdlib",
        "-no-pie",
        "-Wl,--no-as-needed",
        "/lib32/libc.so.6",
        "-xassembler",
    ]
    return compiled(machine, "cc", *flags, source=START_32 + "\n")


@pytest.mark.parametrize(
    "way",
    [
        "./program",
        "env program",
        "./script",
        "python3 -c \"import os; os.posix_spawnp('program', ['p'], {}); os.wait()\"",
    ],
)
@pytest.mark.usefixtures("foreign")
def test_a_musl_or_32_bit_program_runs_as_if_unwrapped(machine, way):
    (machine.folder / "script").write_text(f"#! {machine.folder}/program\n")
    (machine.folder / "script").chmod(0o755)
    env = {"PATH": f"/usr/bin:{machine.folder}"}
    assert assert_as_unwrapped(machine, ["sh", "-c", f"{way}; true"], env=env) == "hello\n"


def test_run_says_that_a_limit_cannot_hold_for_such_a_program(machine, foreign):
    job = machine.run("--limit 1G", [foreign], status=3)
    assert job.stdout == "hello\n" and job.stderr.count("\n") == 1
    assert "do not hold for it, or for what it starts" in job.stderr
    assert "Warning:" in machine.text() and machine.run("", [foreign], status=3).stderr == ""


def test_or_for_a_static_one(machine):
    job = machine.run("--limit 1G", [compiled(machine, "cc", "-xc", "-static")], status=3)
    assert "is static or setuid, so the limits on GPU memory do not hold" in job.stderr


def test_the_library_neither_loads_nor_exports_an_unwinder(machine):
    code = """
        def accessors():
            unwinder = ctypes.CDLL("libunwind.so.8", ctypes.RTLD_GLOBAL)
            space = ctypes.c_void_p.in_dll(unwinder, f"_UL{os.uname().machine}_local_addr_space")
            ctypes.CDLL("libunwind.so.8")[f"_U{os.uname().machine}_get_accessors"](space)
            return ctypes.string_at(space.value, 64)
        before = accessors() if sys.argv[1:] else None
        start(); alloc(MIB)
        assert accessors() == before if before else "libunwind" not in open("/proc/self/maps").read()
    """
    for arguments in [], ["has its own"]:
        machine.run("", [*machine.script(code), *arguments])
        assert any(frame["function"] == "ffi_call" for frame in machine.sites()[0]["stack"])
    assert "Unwind" not in machine.call("nm", "-D", "--defined-only", LIBRARY).stdout


@pytest.mark.parametrize("case", ["has_wrong_unwind_data", "has_wrong_unwind_data_in_a_coroutine"])
def test_wrong_unwind_data_only_shortens_a_stack(machine, case):
    machine.run("", [UNUSUAL, case])
    sites = machine.sites()
    stacks = [[frame["function"] for frame in site["stack"]] for site in sites]
    assert sum(site["allocations"] for site in sites) == 9 and {names[0] for names in stacks} == {
        "pair"
    }
    assert ["pair", None] in stacks and any("has_wrong_unwind_data" in names for names in stacks)


def test_many_variables_pass_through_exec_from_a_small_stack(machine):
    job = machine.run("--limit 1G", [UNUSUAL, "execs_from_a_small_stack"])
    assert job.stdout.split() == ["1", machine.report()["job"]["name"]]


def test_a_long_shell_command_full_of_quotes_runs_with_its_limit(machine):
    code = """
        os.environ.clear()
        same(os.system(": " + "''" * 50_000 + "; /usr/bin/printenv VRAMCAP_INHERITED"), 0)
    """
    assert "1G" in machine.run("--limit 1G", code).stdout


@pytest.mark.parametrize("faketime_is_outside", [False, True])
def test_a_job_under_faketime_exits_well_and_is_logged_by_the_true_clock(
    machine, faketime_is_outside
):
    job = machine.script("import time; start(); alloc(MIB); print(time.gmtime().tm_year)")
    fake = ["faketime", "2001-02-03"]
    command = (
        [*fake, *machine.wrapped("", job)]
        if faketime_is_outside
        else machine.wrapped("", [*fake, *job])
    )
    assert machine.call(*command).stdout == "2001\n"
    assert machine.report()["job"]["duration"] < 60


class Terminal:
    """An interactive shell."""

    def __init__(self, machine):
        self.pid, self.master = pty.fork()
        if not self.pid:
            os.chdir(machine.folder)
            env = {**machine.env, "PS1": "outer> ", "TERM": "dumb"}
            os.execve("/bin/bash", ["bash", "--norc", "-i"], env)
        self.expect("outer> ")

    def expect(self, text):
        seen, deadline = "", time.monotonic() + 30
        while text not in seen:
            assert time.monotonic() < deadline, f"no {text!r} in {seen!r}"
            if select.select([self.master], [], [], 0.1)[0]:
                seen += os.read(self.master, 1).decode(errors="replace")

    def type(self, keys, answer):
        os.write(self.master, keys.encode())
        self.expect(answer)


@pytest.fixture
def terminal(machine):
    opened = Terminal(machine)
    yield opened
    os.kill(opened.pid, signal.SIGKILL)
    os.waitpid(opened.pid, 0)
    os.close(opened.master)


def test_a_job_under_timeout_reads_the_terminal_and_can_be_stopped(machine, terminal):
    ask = " ".join(machine.script("while line := input(): print(line.upper())"))
    terminal.type(f"{VRAMCAP} run -- timeout 60 {ask}\nfirst\n", "FIRST")
    terminal.type("\x1a", "Stopped")
    terminal.type("fg\n", "timeout 60")
    terminal.type("second\n", "SECOND")
    terminal.type("\necho status $?\n", "status 0")


def test_a_pager_after_such_a_job_still_reads_the_terminal(machine, terminal):
    pager = " ".join(
        machine.script("import time; time.sleep(1); print(open('/dev/tty').readline().upper())")
    )
    terminal.type(f"{VRAMCAP} run -- timeout 60 sleep 3 | {pager}\nkeys\n", "KEYS")


def test_a_wrapped_shell_can_suspend_itself(terminal):
    terminal.type(f"PS1='in''ner> ' {VRAMCAP} run -- bash --norc\n", "inner> ")
    terminal.type("suspend\n", "Stopped")
    terminal.type("fg\n", "inner> ")
    terminal.type("echo $((6 * 7))\n", "42")
    terminal.type("exit\n", "outer> ")
