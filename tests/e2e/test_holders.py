"""The walk of the Python heap, on a stand-in for PyTorch. tests/full has it on real ones."""

import struct

import pytest

from harness import MIB
from holders import assert_every_kind_is_named, holders_of, run_stand_in

pytestmark = pytest.mark.simulated
FAILS = "history = []\nwhile True:\n    history.append(Tensor(50))\n"
CAUGHT = "try: Tensor(2000)\nexcept torch.OutOfMemoryError: print('caught')\n"


def reason_of(machine):
    return machine.report()["processes"][0]["unexplained"]["reason"]


def count_walks(machine):
    (log,) = machine.logs()
    data, at, walks = log.read_bytes(), 184, 0
    while (head := struct.unpack_from("<2HI", data, at))[2]:
        at, walks = at + head[2], walks + (head[0] == 26)
    return walks


@pytest.mark.parametrize("holds_gil", [False, True])
def test_each_kind_of_holder_is_named_as_the_user_would_write_it(machine, holds_gil):
    assert_every_kind_is_named(machine, holds_gil)


def test_the_verdict_names_the_variable_and_its_line_after_the_script_is_edited(machine):
    run_stand_in(machine, FAILS)
    (machine.folder / "job1.py").write_text("print('mended')\n" * 9)
    verdict = machine.report()["verdict"]
    assert (verdict["cause"], verdict["holder"], verdict["place"]["line"]) == ("kept", "history", 5)
    assert "job1.py:5 history.append(Tensor(50))" in machine.first_screen()
    assert "mended" not in machine.text("--all")


def test_a_file_that_changed_before_it_was_read_is_never_quoted(machine):
    machine.run("", "open(__file__, 'w').write('pass # edited\\n' * 9); start(); alloc(MIB)")
    assert "job1.py:2" in machine.text("--stacks") and "edited" not in machine.text("--all")


def test_no_key_or_value_of_the_users_is_logged(machine):
    code = """
        note = "".join(["top", "secret"])
        by_patient = {note: Tensor(100), note + "2": [Tensor(100)]}
        Tensor(2000)
    """
    run_stand_in(machine, code)
    assert holders_of(machine) == {"by_patient[*]": 200}
    assert b"topsecret" not in machine.logs()[0].read_bytes()


HOSTILE = """
    import itertools, mmap, signal
    ran = mmap.mmap(-1, 1)  # shared, so that it would show what the copy did
    def tell(*_): ran[0] = 1; raise SystemExit(9)
    class Meta(type): __getattr__ = __hash__ = __eq__ = __instancecheck__ = tell
    class Sly(metaclass=Meta):
        __getattribute__ = __iter__ = __len__ = __bool__ = __repr__ = __hash__ = tell
        __class__ = __dict__ = property(tell)
    class Endless(list):
        def __iter__(self): ran[0] = 1; return itertools.count()
    class Lying(dict): items = values = keys = __iter__ = tell
    class Doomed:
        def __init__(self): self.me = self
        def __del__(self): ran[0] = os.getpid() != own
    import gc; gc.disable(); own = os.getpid(); Doomed()
    sly, endless, lying, counter = Sly(), Endless([Tensor(40)]), Lying(a=Tensor(50)), itertools.count()
    signal.signal(signal.SIGCHLD, tell)
    os.register_at_fork(before=tell)
    def descriptors(): return {os.path.realpath(f"/proc/self/fd/{n}") for n in range(64)}
    before = descriptors()
    try: Tensor(2000)
    except torch.OutOfMemoryError:
        try: os.waitpid(-1, os.WNOHANG)
        except ChildProcessError: print("no child")
        same(descriptors(), before)
        import time; time.sleep(1)
        print(ran[0]); raise
"""


def test_none_of_the_jobs_code_runs_and_it_sees_no_child_signal_or_descriptor(machine):
    assert run_stand_in(machine, HOSTILE).stdout == "no child\n0\n"
    assert holders_of(machine) == {"endless[*]": 40, "lying[*]": 50}


def test_code_that_the_interpreter_itself_runs_in_the_copy_can_do_nothing(machine):
    code = """
        own = os.getpid()
        def audit(event, arguments):
            if event == "compile" and os.getpid() != own:
                for act in (lambda: os.mkdir("made"), lambda: os.write(1, b"said"), lambda: os.kill(own, 9)):
                    try: act()
                    except OSError: pass
        sys.addaudithook(audit)
        kept = Tensor(100); Tensor(2000)
    """
    assert run_stand_in(machine, code).stdout == ""
    assert holders_of(machine) == {"kept": 100} and not (machine.folder / "made").exists()


@pytest.mark.parametrize(
    ("fault", "reason"), [("ctypes.string_at(8)", "failed"), ("any(iter(int, 1))", "took too long")]
)
def test_a_walk_that_crashes_or_hangs_leaves_the_job_as_it_was(machine, fault, reason):
    code = f"import ctypes, faulthandler; faulthandler.enable()\ntorch.Storage.nbytes = lambda _: {fault}\n"
    code += "kept = Tensor(100)\n" + CAUGHT + "sys.exit(3)"
    job = run_stand_in(machine, code, status=3)
    assert job.stdout == "caught\n" and "Fatal" not in job.stderr
    assert holders_of(machine) == {} and reason in reason_of(machine)


def test_a_thousand_caught_errors_get_few_walks_and_the_fatal_one_is_explained(machine):
    code = """
        for _ in range(1000):
            try: Tensor(2000)
            except RuntimeError: pass
        def work():
            late = []
            while True: late.append(Tensor(50))
        work()
    """
    run_stand_in(machine, code)
    assert machine.report()["verdict"]["holder"] == "late" and count_walks(machine) < 100


def test_a_heap_of_ten_million_objects_does_not_hide_the_holder(machine):
    run_stand_in(machine, "import gc; gc.disable()\nrows = [[] for _ in range(10**7)]\n" + FAILS)
    assert holders_of(machine) == {"history[*]": 700}


def test_record_turns_it_off(machine):
    run_stand_in(machine, FAILS, "--record native,python,tensors")
    assert count_walks(machine) == 0 and machine.report()["verdict"]["cause"] == "kept"


@pytest.mark.parametrize(
    ("flags", "before", "reason"),
    [
        ("--host-limit 200M", "", "host memory was short"),
        ("", "resource.setrlimit(resource.RLIMIT_AS, (size + 100 * MIB,) * 2)", "address space"),
    ],
)
def test_near_a_limit_on_the_host_it_is_skipped_and_the_report_says_so(
    machine, flags, before, reason
):
    size = "int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()"
    run_stand_in(
        machine,
        f"import resource\nkept = Tensor(100); size = {size}\n{before}\nTensor(2000)",
        flags,
    )
    assert holders_of(machine) == {} and reason in machine.text()


def test_compaction_keeps_the_last_walk_and_the_source(machine):
    code = "kept = Tensor(100)\n" + CAUGHT + "for _ in range(20000): Tensor(2)\nos._exit(0)"
    run_stand_in(machine, code, "--log-max 1M", status=0)
    (machine.folder / "job1.py").unlink()
    assert holders_of(machine) == {"kept": 100} and "kept = Tensor(100)" in machine.text()
    assert machine.device()["tensor_peak"] == 102 * MIB and "--log-max" in machine.text()
