"""Jobs on the stand-in for PyTorch, for the tests of the walk of the heap on any Python."""

import shutil
import textwrap

from harness import MIB, PROGRAMS, ROOT

EVERY_KIND = """
    import gc, threading
    gc.disable()
    class Slotted: __slots__ = ("kept",)
    class Registry: cache = {"a secret key": Tensor(22)}
    class Cycle:
        def __init__(self): self.tensor, self.me = Tensor(24), self
    def make_closure():
        captured = Tensor(26)
        return lambda: captured
    history = [Tensor(10) for _ in range(3)]
    box = Slotted(); box.kept = Tensor(28)
    hook = make_closure()
    Cycle()
    def attempt():
        partial = Tensor(32)
        raise ValueError
    try: attempt()
    except ValueError as error: saved = error
    ready, done = threading.Event(), threading.Event()
    def wait():
        start(); in_thread = Tensor(34); ready.set(); done.wait()
    threading.Thread(target=wait, daemon=True).start(); ready.wait()
    def work():
        größe = Tensor(36)
        Tensor(2000, holds_gil=HOLDS_GIL)
    work()
"""
HOLDERS = {
    "Registry.cache[*]": 22,
    "unreachable Cycle objects": 24,
    "hook's closure": 26,
    "box.kept": 28,
    "history[*]": 30,
    "saved's traceback": 32,
    "in_thread": 34,
    "größe": 36,
}


def run_stand_in(machine, code, flags="", status=1, **options):
    folder = machine.folder / "site-packages"
    shutil.copytree(ROOT / "tests/e2e/jobs/stand_in", folder, dirs_exist_ok=True)
    shutil.copy(ROOT / "tests/e2e/jobs/cuda.py", folder)
    env = {"PYTHONPATH": folder, "POOL_LIBRARY": PROGRAMS / "libpool.so"}
    code = "import torch; from torch import Tensor\n" + textwrap.dedent(code).lstrip("\n")
    return machine.run(f"--limit 1G {flags}", code, env=env, status=status, **options)


def holders_of(machine):
    """Mebibytes by name."""
    (process,) = machine.report()["processes"]
    return {holder["name"]: holder["bytes"] // MIB for holder in process["holders"]}


def assert_every_kind_is_named(machine, holds_gil):
    run_stand_in(machine, EVERY_KIND.replace("HOLDS_GIL", str(holds_gil)))
    assert holders_of(machine) == HOLDERS, holders_of(machine)
    assert machine.report()["processes"][0]["unexplained"]["bytes"] == 0
