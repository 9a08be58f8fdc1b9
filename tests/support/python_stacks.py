"""A check of Python stacks, for whichever interpreter a machine is given."""

import json

from harness import MIB

JOB = """
    import asyncio, threading
    context = start()
    def take(mib, holds_gil=False):
        library = (ctypes.PyDLL if holds_gil else ctypes.CDLL)("libcuda.so.1")
        frame, stack = sys._getframe(1), []
        while frame:
            stack.append([frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name])
            frame = frame.f_back
        expected[mib] = stack
        ok(library.cuMemAlloc_v2(byref(c_uint64()), c_uint64(mib * MIB)))
    expected = {}
    class Model:
        def __init__(self): take(2)
    def größe_模型(): take(4, holds_gil=True)
    def generator():
        yield take(6)
    async def coroutine(): take(8)
    def on_thread():
        ok(cu.CtxSetCurrent(context))
        sorted([10], key=take)
    def deep(levels): return deep(levels - 1) if levels else take(12)
    Model(); größe_模型(); list(generator()); asyncio.run(coroutine())
    thread = threading.Thread(target=on_thread); thread.start(); thread.join()
    sys.setrecursionlimit(20000); deep(2000)
    for index, name in enumerate(["é.py", "😀.py", "a.py", "b.py", "b.py", "b.py"]):
        exec(compile("\\n" * index + "take(%d)" % (14 + 2 * index), name, "exec"))
    import json; print(json.dumps(expected))
"""
DEPTH_KEPT = 192


def assert_stacks_match_pythons_own(machine):
    expected = json.loads(machine.run("", machine.script(JOB, "träin.py")).stdout)
    found = {}
    for site in machine.sites():
        frames = [
            [f["file"], f["line"], f["function"]]
            for f in site["stack"]
            if f["language"] == "python"
        ]
        assert frames[0][1:] == [11, "take"]
        found[str(site["bytes_at_end"] // MIB)] = frames[1:]
    assert len(found) == 12
    assert found == {mib: stack[: DEPTH_KEPT - 1] for mib, stack in expected.items()}
