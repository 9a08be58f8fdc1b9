"""Writes logs that no job wrote. include/vramcap/log_format.h has the layouts."""

import struct
import time

from harness import GIB, MIB

NO_LIMIT = 2**64 - 1


class Log:
    def __init__(self, pid=1, host=b"node", role=1):
        times = (time.time_ns(), 0, pid, 0, 0)
        header = struct.pack(
            "<8s2I5Q4I40s72s", b"VRAMCAP", 1, 184, *times, pid, 0, 0, role, b"", host
        )
        self.parts = [header]
        self.texts = self.modules = self.frames = self.time = 0

    def record(self, kind, layout, *fields, gpu=0xFFFF, tail=b""):
        body = struct.pack("<" + layout, *fields) + tail
        body += bytes(-len(body) % 8)
        self.parts.append(struct.pack("<2HI", kind, gpu, 8 + len(body)) + body)
        return self

    def event(self, kind, layout, *fields, **rest):
        self.time += 1000
        return self.record(kind, "Q" + layout, self.time, *fields, **rest)

    def command(self, job=b"job", folder=b"/", *arguments):
        tail = b"\0".join([job, folder, *arguments, b""])
        return self.record(1, "2I", len(arguments), 0, tail=tail)

    def gpu(self, index=0, uuid=0, name=b"card"):
        fields = (16 * GIB, GIB, NO_LIMIT, NO_LIMIT, uuid.to_bytes(16, "big"), index, 0)
        return self.event(2, "4Q16s2I", *fields, gpu=index, tail=name + b"\0")

    def text(self, text):
        self.texts += 1
        self.record(3, "2I", self.texts, 0, tail=text + b"\0")
        return self.texts

    def module(self, path, size=0, modified=0):
        self.modules += 1
        fields = (self.modules, 0, 1, size, modified, b"")
        self.record(4, "I2H2Q32s", *fields, tail=bytes(path) + b"\0")
        return self.modules

    def frame(self, kind, parent, layout, *fields):
        self.frames += 1
        self.record(kind, "2I" + layout, self.frames, parent, *fields)
        return self.frames

    def native(self, parent, module, address):
        return self.frame(5, parent, "2IQ", module, 0, address)

    def python(self, parent, file, function, line):
        return self.frame(6, parent, "4I", file, function, line, 0)

    def operation(self, parent, name, shape):
        return self.frame(15, parent, "2I", name, shape)

    def alloc(self, block, stack=0, size=4 * MIB, gpu=0, kind=0):
        return self.event(7, "4QI2H", block, size, size, size, stack, kind, 0, gpu=gpu)

    def free(self, block, size=4 * MIB, gpu=0, kind=0):
        return self.event(8, "2Q2I", block, size, kind, 0, gpu=gpu)

    def gauge(self, gauge, size, stack=0, gpu=0, kind=6):
        return self.event(9, "2QI2H", gauge, size, stack, kind, 0, gpu=gpu)

    def refusal(self, stack=0, gpu=0):
        fields = (GIB, GIB, GIB, GIB, stack, 0, 0, 0, NO_LIMIT)
        return self.event(10, "4QIH2BQ", *fields, gpu=gpu)

    def peers(self, tokens, gpu=0):
        return self.event(12, f"2I{len(tokens)}Q", len(tokens), 0, *tokens, gpu=gpu)

    def note(self, text, code=1):
        return self.record(13, "2I", code, 0, tail=text + b"\0")

    def mark(self, label):
        return self.event(16, "", tail=label + b"\0")

    def sample(self, pid, name=b"task", reserved=0):
        figures = [MIB] * 9 + [reserved, 0, 0, 0]
        return self.event(17, "Q2I16s13Q", 0, pid, 1, name, *figures)

    def reservation(self, call):
        return self.record(19, "Q", 64 * GIB, tail=call + b"\0")

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(self.parts) + bytes(8))
        return path
