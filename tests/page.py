"""For the tests of the HTML report: its data, and logs far larger than a quick job could leave."""

import json
import re
import struct

from harness import GIB

SIZE_MAX = 10_000_000
DRIVER, TENSOR, PINNED = range(3)
# A row's figures, as `enum moment` orders them.
OWN_PEAK, PEAK, REFUSAL, OWN_REFUSAL, TIME, END = range(6)
NO_LIMIT = 2**64 - 1
STEP = 1000  # nanoseconds between a made-up log's records


def write_page(machine, *arguments):
    machine.vramcap("report", "--html", "page.html", *arguments)
    return machine.folder / "page.html"


def data_of(path):
    found = re.findall(
        r'<script type="application/json" id="(\w+)-data">(.*?)</script>', path.read_text()
    )
    return {name: json.loads(text) for name, text in found}


def pairs(points):
    return list(zip(points[::2], points[1::2]))


def level(points, time):
    return ([0] + [held for when, held in pairs(points) if when <= time])[-1]


class Log:
    """Written as docs/log-format.md says."""

    def __init__(self, folder, pid, command="job"):
        folder.mkdir(exist_ok=True)
        self.path = folder / f"node.{pid}.1.vramcap"
        self.pid, self.time, self.texts, self.frames, self.blocks = pid, 0, 0, 0, 0
        header = (
            b"VRAMCAP",
            1,
            184,
            1_700_000_000 * 10**9,
            0,
            pid,
            1,
            1,
            pid,
            1,
            0,
            1,
            b"boot",
            b"node",
        )
        self.parts = [struct.pack("8s2I5Q4I40s72s", *header)]
        self.add(1, struct.pack("2I", 1, 0), f"made-up\0/\0{command}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.path.write_bytes(b"".join(self.parts) + bytes(8))

    def add(self, kind, body, text=None, gpu=0):
        body += b"" if text is None else text.encode() + b"\0"
        body += bytes(-len(body) % 8)
        self.parts.append(struct.pack("2HI", kind, gpu, 8 + len(body)) + body)

    def timed(self, kind, layout, *fields, **more):
        self.time += STEP
        self.add(kind, struct.pack("Q" + layout, self.time, *fields), **more)

    def gpu(self, index=0, card=0, name="Card"):
        fields = 2**50, 2**49, NO_LIMIT, NO_LIMIT, struct.pack("2Q", 1, card), index, 0
        self.timed(2, "4Q16s2I", *fields, text=name, gpu=index)

    def text(self, text):
        self.texts += 1
        self.add(3, struct.pack("2I", self.texts, 0), text)
        return self.texts

    def frame(self, caller, file, function, line):
        self.frames += 1
        self.add(6, struct.pack("6I", self.frames, caller, file, function, line, 0))
        return self.frames

    def alloc(self, size, stack=0, gpu=0):
        self.blocks += 1
        self.timed(7, "4QI2H", self.blocks, size, size, size, stack, 0, 0, gpu=gpu)
        return self.blocks, size

    def free(self, block, gpu=0):
        self.timed(8, "2Q2I", *block, 0, 0, gpu=gpu)

    def refusal(self, stack=0, gpu=0):
        self.timed(10, "4QIH2BQ", GIB, GIB, 2**49, 2**49, stack, 0, 0, 0, NO_LIMIT, gpu=gpu)

    def peers(self):
        """Says that no other process is left on the GPU."""
        self.timed(12, "2I", 0, 0)

    def mark(self, label):
        self.timed(16, "", text=label)

    def sample(self, pid, resident):
        sizes = [4 * resident] * 2 + [resident] * 2 + [0] * 9
        self.timed(17, "Q2I16s13Q", 1, pid, 1, b"<" * 15, *sizes)


def wide(number):
    """A long name, of the character that takes most room once escaped."""
    return f"{number}{'<' * 1500}{number}"


def write_monster(folder, random):
    """Too much of everything: processes, GPUs, stacks, changes, refusals, marks and text."""
    for pid in range(100, 700):
        with Log(folder, pid, wide(pid)) as log:
            log.add(13, struct.pack("2I", 6, 0), wide(pid))
            name = log.text(wide(pid))
            for index in range(2):
                log.gpu(index, 2 * pid + index, wide(pid))
                log.mark(wide(pid))
                for line in range(1, 9):
                    stack = log.frame(0, name, name, line)
                    log.alloc(random.randrange(1, 2**40), stack, index)
                    log.refusal(stack, index)
            log.sample(pid, random.randrange(GIB))
            log.sample(pid + 1000, random.randrange(GIB))
    with Log(folder, 1) as log:
        log.gpu()
        file = log.text("deep.py")
        stacks = []
        for number in range(6000):
            caller = stacks[-1] if number % 300 else 0
            stacks.append(log.frame(caller, file, log.text(wide(number)), number + 1))
        held = [log.alloc(random.randrange(1, 2**36), stack) for stack in stacks]
        for number in range(80_000):
            at = random.randrange(len(held))
            log.free(held[at])
            held[at] = log.alloc(random.randrange(1, 2**36), stacks[at])
            if number % 4 == 0:
                log.mark(f"{number}{'<' * 50}")
