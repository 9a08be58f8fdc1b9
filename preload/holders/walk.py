"""Names what holds each CUDA tensor. walker.c runs this in a throwaway copy of the job.

It goes breadth first from the user's variables, so each storage gets its shortest name. It must run
none of the job's code: an object is read only through the built-in types' own methods. It writes
names and sizes as the records of log_format.h, and never a value or a dictionary's key. It can open
no file, so it imports only what the frameworks have imported already.
"""

from __future__ import annotations

import gc
import sys
import time
import types
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

OBJECTS_MAX = 500_000
SECONDS_MAX = 2.5
HEAP_SCANNED_MAX = 5_000_000  # listing every object would copy the whole heap
LONG = 2000  # the rest of a container waits until all shorter ones are done
HOLDERS_MAX, ADDRESSES_MAX, NAME_MAX = 200, 3500, 160

SOURCE, WALK, HOLDER = 25, 26, 27
OTHER, WEIGHTS, GRADIENTS, OPTIMIZER = range(4)
GRAPH, SLICE, TRACEBACK, GARBAGE, LIBRARY, ADDED = 1, 2, 4, 8, 16, 32
STATE_COPIES = {"Adagrad": 1, "RMSprop": 1, "Adadelta": 2, "Adamax": 2}
STATE_COPIES.update(dict.fromkeys(["Adam", "AdamW", "NAdam", "RAdam"], 2))

ADDING = (".append(", ".extend(", ".add(", ".put(", ".setdefault(", "+=")
ATOMS = {id(kind) for kind in (int, float, str, bytes, bool, type(None), types.CodeType)}
DESCRIPTORS = (types.GetSetDescriptorType, types.MemberDescriptorType)
SEQUENCES: tuple[Any, ...] = (list, tuple, deque, set, frozenset)


def of_class(kind: type, name: str) -> Any:
    return vars(type)[name].__get__(kind)


def is_a(thing: object, kind: Any) -> bool:
    """isinstance would ask the object for its __class__."""
    return type.__subclasscheck__(kind, type(thing))


class Name:
    def __init__(self, text: str, flags: int = 0, kind: str = "") -> None:
        self.text, self.flags = text, flags
        self.kind = kind  # of the container, or of the object in a cycle
        self.role = OTHER
        self.model = ""  # the outermost module that it lies in
        self.is_whole = False  # what lies below it goes by this same name

    def but(self, **changes: object) -> Name:
        other = Name("")
        vars(other).update(vars(self), **changes)
        return other

    def at(self, suffix: str, kind: str = "") -> Name:
        if self.is_whole or len(self.text) > NAME_MAX or (kind and self.text.endswith("[*]")):
            return self
        return self.but(text=self.text + suffix, kind=kind or self.kind)


class Holder:
    def __init__(self, name: Name) -> None:
        self.name = name
        self.blocks: list[tuple[int, int]] = []
        self.tensors = self.saved = self.pinned = 0
        self.largest = (0, "")


def refuse_to_run(frame: types.FrameType, event: str, argument: object) -> None:
    if frame.f_globals is not globals():
        raise RuntimeError


class Absent:
    """Stands for the classes of a framework that is not loaded."""


def loaded(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, Absent)


Block = tuple[int, int, str]  # the address, or 0; the bytes; the type and shape


def blocks_of_jax(array: Any) -> list[Block]:
    parts = [part for part in array._arrays if part.platform() == "gpu"]
    text = f"{array.aval.dtype.name}{list(array.aval.shape)}"
    return [(part.unsafe_buffer_pointer(), part.on_device_size_in_bytes(), text) for part in parts]


def blocks_of_cupy(array: Any) -> list[Block]:
    memory = loaded("cupy._core.core", "_ndarray_base").data.__get__(array).mem
    return [(memory.ptr, memory.size, f"{array.dtype.name}{list(array.shape)}")]


def blocks_of_tensorflow(variable: Any) -> list[Block]:
    fields = vars(variable)
    shape, kind = fields["_shape"].as_list(), fields["_dtype"]
    block = (0, fields["_shape"].num_elements() * kind.size, f"{kind.name}{shape}")
    return [block] if "GPU" in fields["_handle"].device else []


# PyTorch's tensors have graphs and gradients too, and so are not here.
ARRAYS = [
    (loaded("jax._src.array", "ArrayImpl"), blocks_of_jax),
    (loaded("cupy._core.core", "_ndarray_base"), blocks_of_cupy),
    (
        loaded("tensorflow.python.ops.resource_variable_ops", "ResourceVariable"),
        blocks_of_tensorflow,
    ),
]


class Walk:
    def __init__(self, sources: dict[str, bytes | None], in_use: int) -> None:
        self.sources, self.unexplained, self.slight = sources, in_use, in_use // 50
        self.torch: Any = sys.modules.get("torch")
        self.base: Any = Absent
        self.module = self.optimizer = Absent
        if self.torch:
            self.base = getattr(self.torch._C, "TensorBase", None) or self.torch._C._TensorBase
            self.module, self.optimizer = self.torch.nn.Module, self.torch.optim.Optimizer
        self.arrays = [row for row in ARRAYS if row[0] is not Absent]
        self.seen: dict[int, object] = {id(globals()): None}
        self.queue: deque[tuple[object, Name]] = deque()
        self.modules: deque[tuple[object, Name]] = deque()
        self.long: deque[tuple[Iterator[object], Name]] = deque()
        self.graphs: deque[tuple[object, Holder]] = deque()
        self.storages: set[int] = set()
        self.holders: dict[tuple[str, int], Holder] = {}
        self.paths: dict[int, str] = {}
        self.layouts: dict[int, list[tuple[str, Any]]] = {}
        self.to_come = [0, 0]
        self.visits, self.deadline = 0, time.monotonic() + SECONDS_MAX
        self.follows_libraries = False
        self.why = "held by the framework itself, or by an unfinished expression"

    def may_go_on(self) -> bool:
        self.visits += 1
        if self.visits < OBJECTS_MAX and (self.visits % 256 or time.monotonic() < self.deadline):
            return True
        self.visits, self.why = OBJECTS_MAX, "the heap was too large to walk whole"
        return False

    def add(self, thing: object, name: Name) -> None:
        if id(type(thing)) not in ATOMS and id(thing) not in self.seen:
            self.seen[id(thing)] = thing
            # A layer goes by its path in the model, even if a list has it too.
            is_module = is_a(thing, self.module) and not name.flags
            (self.modules if is_module else self.queue).append((thing, name))

    def add_items(self, items: Iterator[object], name: Name) -> None:
        for count, item in enumerate(items):
            self.add(item, name)
            if count == LONG:
                self.long.append((items, name))
                return

    def add_variables(self, pairs: Iterable[tuple[object, object]], name: Name, dot: str) -> None:
        for _, (key, value) in zip(range(10 * LONG), pairs):
            if id(type(value)) not in ATOMS:
                is_word = type(key) is str and (key.isidentifier() or key.isdigit())
                self.add(value, name.at(f"{dot}{key}" if is_word else "[*]"))

    def read(self, tensor: object, name: str) -> Any:
        return getattr(self.base, name).__get__(tensor)

    def size_of(self, tensor: object) -> int:
        return int(self.base.numel(tensor) * self.base.element_size(tensor))

    def count(self, tensor: object, holder: Holder, path: str = "") -> int:
        """Returns the bytes of its storage, if no other holder has them."""
        if not self.read(tensor, "is_cuda"):
            return 0
        storage = self.base.untyped_storage(tensor)
        address, size = storage.data_ptr(), int(storage.nbytes())
        if not address or address in self.storages:
            return 0
        self.storages.add(address)
        self.unexplained -= size
        holder.blocks.append((size, address))
        if size > holder.largest[0]:
            kind = str(self.read(tensor, "dtype")).rpartition(".")[2]
            holder.largest = (size, f"{path}{kind}{list(self.read(tensor, 'shape'))}")
        return size

    def holder_of(self, name: Name) -> Holder:
        return self.holders.setdefault((name.text, name.role), Holder(name))

    def visit_tensor(self, tensor: object, name: Name) -> None:
        path = ""
        if is_a(tensor, self.torch.nn.Parameter) and name.role != GRADIENTS:
            name = name.but(role=WEIGHTS)
        if name.model and name.role in (WEIGHTS, GRADIENTS) and not name.is_whole:
            path, name = f"{name.text}, ", name.but(text=name.model)
        holder = self.holder_of(name)
        size = self.count(tensor, holder, path)
        holder.pinned += max(size - self.size_of(tensor), 0)
        node = self.read(tensor, "grad_fn")
        holder.tensors += bool(size or node)
        if node is not None:
            self.graphs.append((node, holder))
        elif (gradient := self.read(tensor, "grad")) is not None:
            self.add(gradient, name.but(role=GRADIENTS, is_whole=True))

    def visit_array(self, blocks: list[Block], name: Name) -> None:
        for address, size, text in blocks:
            if not address:  # a variable, which goes by the public part of its name
                public = name.text.partition("._")[0]
                name = name.but(
                    text=public, kind="", role=OPTIMIZER if "optimi" in public else WEIGHTS
                )
            elif address in self.storages:
                continue
            self.storages.add(address)
            self.unexplained -= size
            holder = self.holder_of(name)
            holder.blocks.append((size, address))
            holder.tensors += 1
            holder.largest = max(holder.largest, (size, text))

    def visit_graph(self, first: object, holder: Holder) -> None:
        nodes: list[Any] = [first]
        while nodes and self.may_go_on():
            node = nodes.pop()
            if node is None or id(node) in self.seen:
                continue
            self.seen[id(node)] = node
            for key, field in self.layout_of(type(node)):
                if key == "next_functions":
                    nodes += [parent for parent, _ in field.__get__(node)]
                elif key.startswith("_saved_") or key == "saved_tensors":
                    holder.saved += self.count_saved(node, field, holder)

    def count_saved(self, node: object, field: Any, holder: Holder) -> int:
        sys.settrace(refuse_to_run)  # unpacking would call a hook, or compute a checkpoint again
        try:
            saved = field.__get__(node)
            found = saved if type(saved) is tuple else (saved,)
            return sum([self.count(one, holder) for one in found if is_a(one, self.base)])
        except Exception:
            return 0
        finally:
            sys.settrace(None)

    def layout_of(self, kind: type) -> list[tuple[str, Any]]:
        """Its slots, and its fields that are written in C."""
        if id(kind) not in self.layouts:
            fields = (of_class(base, "__dict__").items() for base in of_class(kind, "__mro__"))
            self.layouts[id(kind)] = [
                (key, field)
                for pairs in fields
                for key, field in pairs
                if type(key) is str and any(type(field) is known for known in DESCRIPTORS)
            ]
        return self.layouts[id(kind)]

    def attributes(self, thing: object) -> dict[object, object]:
        found: dict[object, object] = {}
        for key, field in self.layout_of(type(thing)):
            try:
                if key == "__dict__":
                    own = field.__get__(thing)
                    self.seen[id(own)] = own
                    found.update(pair for pair in dict.items(own) if type(pair[0]) is str)
                elif type(field) is types.MemberDescriptorType and not key.startswith("__"):
                    found[key] = field.__get__(thing)
            except (AttributeError, TypeError):
                continue
        return found

    def note_optimizer(self, optimizer: object, fields: Any) -> None:
        started = {id(key) for key in dict.keys(fields["state"])}
        copies = STATE_COPIES.get(of_class(type(optimizer), "__name__"), 0)
        for group in fields["param_groups"]:
            has_state = copies or bool(dict.get(group, "momentum"))
            for weight in dict.get(group, "params", ()):
                if id(weight) not in started and self.read(weight, "requires_grad"):
                    size = self.size_of(weight) * self.read(weight, "is_cuda")
                    self.to_come[0] += size * (self.read(weight, "grad") is None)
                    self.to_come[1] += size * has_state

    def visit_object(self, thing: Any, name: Name) -> None:
        fields: Any = self.attributes(thing)
        if "._" in name.text and self.is_users(
            sys.modules.get(of_class(type(thing), "__module__"))
        ):
            name = Name("self")  # a library's private path to it would mean nothing to its author
        if is_a(thing, self.module):
            self.paths[id(thing)] = name.text
            name = name.but(model=name.model or name.text)
            for key, role in ("_modules", OTHER), ("_parameters", WEIGHTS), ("_buffers", WEIGHTS):
                if is_a(members := fields.pop(key, None), dict):
                    self.seen[id(members)] = members
                    self.add_variables(dict.items(members), name.but(role=role), ".")
        elif is_a(thing, self.optimizer) and "param_groups" in fields:
            self.add(fields["state"], name.at(".state").but(role=OPTIMIZER))
            self.note_optimizer(thing, fields)
        self.add_variables(fields.items(), name, ".")
        for kind in (dict, *SEQUENCES):
            if is_a(thing, kind):
                items = iter(dict.values(thing)) if kind is dict else kind.__iter__(thing)
                return self.add_items(items, name.at("[*]", kind.__name__))
        self.add_items(iter(gc.get_referents(thing)), name)

    def visit(self, thing: Any, name: Name) -> None:
        kind = type(thing)
        for array, blocks_of in self.arrays:
            if is_a(thing, array):
                return self.visit_array(blocks_of(thing), name)
        if is_a(thing, self.base):
            self.visit_tensor(thing, name)
        elif kind is types.FunctionType:
            closure = name.at("'s closure").but(is_whole=True)
            for cell in (*(thing.__closure__ or ()), thing.__defaults__):
                self.add(cell, closure)
            self.add_variables(dict.items(thing.__dict__), name, ".")
        elif kind is types.TracebackType or is_a(thing, BaseException):
            name = name.at("'s traceback").but(is_whole=True, flags=name.flags | TRACEBACK)
            self.add_items(iter(gc.get_referents(thing)), name)
        elif kind is types.FrameType:
            self.add_variables(thing.f_locals.items(), name, ".")
            self.add(thing.f_back, name)
        elif is_a(thing, type) or is_a(thing, types.ModuleType):
            self.visit_namespace(thing)
        else:
            self.visit_object(thing, name)

    def is_users(self, module: object) -> bool:
        file = vars(module).get("__file__") if type(module) is types.ModuleType else None
        return module is sys.modules["__main__"] or (type(file) is str and file in self.sources)

    def visit_namespace(self, thing: Any) -> None:
        """A class or a module. Those of libraries are many, and wait until all else has failed."""
        is_class = is_a(thing, type)
        fields = of_class(thing, "__dict__") if is_class else self.attributes(thing)
        home = sys.modules.get(of_class(thing, "__module__")) if is_class else thing
        is_users = self.is_users(home)
        title = of_class(thing, "__name__") if is_class else fields.get("__name__")
        if type(title) is str and (is_users or self.follows_libraries):
            self.add_variables(fields.items(), Name(title, 0 if is_users else LIBRARY), ".")
        else:
            del self.seen[id(thing)]

    def drain(self) -> None:
        while self.may_go_on() and (self.modules or self.queue or self.graphs or self.long):
            try:
                if self.modules or self.queue:
                    self.visit(*(self.modules or self.queue).popleft())
                elif self.graphs:
                    self.visit_graph(*self.graphs.popleft())
                elif self.unexplained > self.slight:
                    self.visits += LONG // 10
                    self.add_items(*self.long.popleft())
                else:
                    return
            except Exception:  # a tensor with no storage, or an object in an odd state
                continue
            if self.follows_libraries and self.unexplained <= self.slight:
                return

    def cycle_above(self, tensor: object, heap: set[int]) -> type | None:
        """The class in the cycle that keeps it, if nothing else does. Our lists are not in `heap`."""
        above: dict[int, object] = {}
        level = [tensor]
        for _ in range(12):
            found = [one for one in gc.get_referrers(*level) if id(one) in heap]
            level = [one for one in found if id(one) not in above]
            above.update({id(one): one for one in level})
            if len(above) > 200 or any([id(one) in self.seen for one in level]):
                return None
            if not level:
                held = {id(below) for below in gc.get_referents(*above.values())}
                kinds = [type(one) for one in above.values()]
                own = [kind for kind in kinds if of_class(kind, "__module__") != "builtins"]
                return (own or kinds)[0] if above and held >= above.keys() else None
        return None

    def find_the_rest(self) -> None:
        """Tensors that no variable of a running function leads to."""
        if sys.getallocatedblocks() > HEAP_SCANNED_MAX:
            self.why = "the heap was too large to walk whole"
            return
        heap = gc.get_objects()
        rest = [one for one in heap if is_a(one, self.base) and id(one) not in self.seen]
        rest = [one for one in rest if self.read(one, "is_cuda")]
        if sum(map(self.size_of, rest)) <= self.slight and len(rest) < 8:
            return
        kind = self.cycle_above(max(rest, key=self.size_of), set(map(id, heap)))
        if kind is not None and of_class(kind, "__module__") != "builtins":
            title = of_class(kind, "__name__")
            name = Name(f"unreachable {title} objects", GARBAGE, title).but(is_whole=True)
            self.add_items((one for one in heap if type(one) is kind), name)
        elif kind is not None:
            self.add_items(iter(rest), Name("unreachable objects", GARBAGE, kind.__name__))
        self.drain()
        self.follows_libraries = True
        for module in list(sys.modules.values()):
            self.add(module, Name(""))
        self.drain()

    def add_locals(self, frames: list[types.FrameType], flags: int) -> None:
        for frame in frames:
            self.add_variables(frame.f_locals.items(), Name("", flags), "")

    def run(self, frames: list[types.FrameType], exceptions: list[tuple[object, str]]) -> None:
        main = self.attributes(sys.modules["__main__"])
        self.seen.update({id(one): one for one in [*frames, *[f.f_globals for f in frames]]})
        outputs: Any = main.get("Out") if "get_ipython" in main else None
        outputs = outputs if type(outputs) is dict else {}
        self.seen[id(outputs)] = outputs
        hidden = ("_", "get_ipython", "exit", "quit")
        self.add_variables(
            [p for p in main.items() if not str(p[0]).startswith(hidden)], Name(""), ""
        )
        frames = [frame for frame in frames[::-1] if frame.f_locals is not frame.f_globals]
        own = [frame for frame in frames if frame.f_code.co_filename in self.sources]
        self.add_locals([frame for frame in own if frame.f_code.co_name != "forward"], 0)
        for cell, output in outputs.items():
            self.add(output, Name(f"Out[{cell if type(cell) is int else '*'}]"))
        self.drain()
        self.add_locals(own, 0)
        for exception, title in exceptions:
            self.add(exception, Name(title))
        self.add_variables([p for p in main.items() if str(p[0]).startswith("_")], Name(""), "")
        self.drain()
        if self.unexplained > self.slight:
            self.add_locals(frames, LIBRARY)
            self.drain()
        if self.unexplained > self.slight and self.may_go_on():
            self.find_the_rest()


def line_that_fills(name: str, sources: dict[str, list[str]]) -> tuple[str, int, int]:
    """The only line that adds to the variable or, failing that, the only one that sets it."""
    word = name.replace(".state[*]", "").partition("[")[0].rpartition(".")[2]
    adds, sets = [], []
    for file, lines in sources.items():
        for number, line in enumerate(lines, 1):
            before, found, after = line.partition("#")[0].partition(word or "\0")
            if not found or before[-1:].isalnum() or before.endswith("_"):
                continue
            is_item = after.startswith("[")
            after = (after.partition("]")[2] if is_item else after).lstrip()
            is_set = (
                after[:1] == "=" and after[:2] != "==" and before.count("(") == before.count(")")
            )
            if after.startswith(ADDING) or (is_set and (is_item or word in after)):
                adds.append((file, number, ADDED))
            elif is_set:
                sets.append((file, number, 0))
    return (adds or sets)[0] if len(adds or sets) == 1 else ("", 0, 0)


def record(kind: int, numbers: list[tuple[int, int]], *texts: str) -> bytes:
    body = b"".join(value.to_bytes(size, "little") for size, value in numbers)
    body += b"".join(text.encode(errors="surrogateescape")[:8000] + b"\0" for text in texts)
    body += bytes(-len(body) % 8)
    return (kind | 0xFFFF << 16 | (8 + len(body)) << 32).to_bytes(8, "little") + body


def holder_records(holder: Holder, sources: dict[str, list[str]], most: int) -> bytes:
    name, total = holder.name, sum(size for size, _ in holder.blocks)
    flags = name.flags | GRAPH * (holder.saved > total / 4) | SLICE * (holder.pinned > total / 2)
    blocks = sorted(holder.blocks, reverse=True)[:most]
    file, line, added = ("", 0, 0) if name.flags else line_that_fills(name.text, sources)
    numbers = [(8, total), (4, holder.tensors), (4, len(blocks)), (4, line), (2, name.role)]
    numbers += [(2, flags | added), *[(8, address) for _, address in blocks]]
    records = record(HOLDER, numbers, name.text, name.kind, holder.largest[1], file[:2000])
    if line:
        records += record(SOURCE, [(4, line), (12, 0)], file, sources[file][line - 1].strip()[:240])
    return records


def notebook_cells(files: Iterable[str]) -> dict[str, tuple[int, list[str]]]:
    """The number and the lines of each that is in a stack."""
    try:
        shell = vars(sys.modules["IPython.core.interactiveshell"].InteractiveShell._instance)
        numbers, cache = vars(shell["compile"])["_filename_map"], sys.modules["linecache"].cache
        return {file: (numbers[file], cache[file][2]) for file in files if file in numbers}
    except (KeyError, TypeError, AttributeError):
        return {}


def running_frames(thread: int, is_at_exit: bool) -> list[types.FrameType]:
    """Innermost first, and the failed thread's before the others'."""
    frames: list[types.FrameType] = []
    traceback = getattr(sys, "last_traceback", None) if is_at_exit else None
    while traceback:
        frames.insert(0, traceback.tb_frame)
        traceback = traceback.tb_next
    innermost = sys._current_frames()
    for key in sorted(innermost, key=lambda key: key != thread):
        frame: types.FrameType | None = innermost[key]
        while frame:
            frames += [frame] * (frame.f_globals is not globals())
            frame = frame.f_back
    return frames


def main(
    out: memoryview,
    files: dict[str, bytes | None],
    failure_time: int,
    in_use: int,
    thread: int,
    is_at_exit: bool,
) -> None:
    if not in_use and "cupy" in sys.modules:
        in_use = sys.modules["cupy"].get_default_memory_pool().used_bytes()
    walk = Walk(files, in_use)
    frames = running_frames(thread, is_at_exit)
    handled: Any = getattr(sys, "_current_exceptions", dict)().values()
    exceptions = [(one, "the handled exception") for one in handled if one is not None]
    exceptions = [(one[1] if type(one) is tuple else one, title) for one, title in exceptions]
    exceptions.append(
        (
            getattr(sys, "last_value", None),
            "an earlier exception" if is_at_exit else "sys.last_value",
        )
    )
    if walk.torch:
        with walk.torch._C.DisableTorchFunction():
            walk.run(frames, exceptions)
    else:
        walk.run(frames, exceptions)
    calls = [frame for frame in frames if frame.f_code.co_name == "forward"]
    paths = [walk.paths.get(id(frame.f_locals.get("self")), "") for frame in calls]
    totals = [(8, failure_time), (8, in_use), (8, walk.to_come[0]), (8, walk.to_come[1])]
    parts = [record(WALK, totals, walk.why, next(filter(None, paths), ""))]
    sources = {
        file: text.decode(errors="replace").split("\n") for file, text in files.items() if text
    }
    for file, (cell, lines) in notebook_cells(files).items():
        sources[file] = lines
        parts.append(record(SOURCE, [(8, 0), (8, cell)], file, "".join(lines)))
    holders = sorted(walk.holders.values(), key=lambda one: -sum(size for size, _ in one.blocks))
    most = min(ADDRESSES_MAX, len(out) // 32)
    parts += [holder_records(one, sources, most) for one in holders[:HOLDERS_MAX] if one.blocks]
    at = 0
    for part in parts:
        if at + len(part) <= len(out):
            out[at : at + len(part)] = part
            at += len(part)


main(*globals()["ARGUMENTS"])
