"""What a training step is in each framework.

In PyTorch it is a step of an optimiser. JAX and TensorFlow compile the optimiser into a function,
so there it is a call of a compiled function that takes a gradient, or a gradient outside any.
"""

from __future__ import annotations

import functools
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from cudasim import after_import, notes, steps

Function = Callable[..., Any]


def read_pytorch() -> steps.Reading | None:
    cuda = sys.modules["torch"].cuda
    if not cuda.is_initialized():
        return None
    each = [cuda.memory_stats(device) for device in range(cuda.device_count())]
    keys = ["allocated_bytes.all.current", "allocated_bytes.all.peak", "reserved_bytes.all.peak"]
    keys.append("allocated_bytes.all.allocated")
    return steps.Reading(*(sum(stats.get(key, 0) for stats in each) for key in keys))


def watch_pytorch(optim: Any) -> None:
    """A job may have many optimisers. Its steps are those of the one that has taken most."""
    taken: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
    make = optim.Optimizer.__init__

    def after_step(optimizer: Any, *_: object) -> None:
        taken[optimizer] = taken.get(optimizer, 0) + 1
        if taken[optimizer] > steps.history.steps and (reading := read_pytorch()):
            steps.count(reading)

    def outside_compiler(function: Function) -> Any:
        """A job may compile its optimiser's step. Making an optimiser has imported the compiler."""
        dynamo = sys.modules.get("torch._dynamo")
        return dynamo.disable(function) if dynamo else function

    @functools.wraps(make)
    def make_and_watch(optimizer: Any, *arguments: Any, **options: Any) -> None:
        make(optimizer, *arguments, **options)
        if hasattr(optimizer, "register_step_post_hook"):  # from PyTorch 2.0
            notes.add("optimizer")
            if not is_hooked:
                is_hooked.append(True)
                module = sys.modules[make.__module__]
                module.register_optimizer_step_post_hook(outside_compiler(after_step))

    is_hooked: list[bool] = []
    optim.Optimizer.__init__ = make_and_watch
    if sys.modules["torch"].__version__ < (2, 3):
        after_import(
            "torch._dynamo.eval_frame",
            lambda compiler: outlast_patcher(compiler.TorchPatcher, optim, after_step),
        )


def outlast_patcher(patcher: Any, optim: Any, after_step: Callable[[Any], None]) -> None:
    """Before PyTorch 2.3, the first `torch.compile` switches off the step hooks of PyTorch's own
    optimisers. From then on, a wrapper around each one's `step` does the counting."""
    patch = patcher.patch

    def wrap(kind: Any) -> None:
        real, count = kind.step, sys.modules["torch._dynamo"].disable(after_step)

        @functools.wraps(real)
        def step(optimizer: Any, *arguments: Any, **options: Any) -> Any:
            result = real(optimizer, *arguments, **options)
            if type(optimizer).step is step:  # a subclass with its own step still has its hooks
                count(optimizer)
            return result

        kind.step = step

    @functools.lru_cache(None)
    def patch_and_wrap() -> None:
        patch()
        for kind in vars(optim).values():
            if isinstance(kind, type) and issubclass(kind, optim.Optimizer):
                wrap(kind)

    patcher.patch = staticmethod(patch_and_wrap)


class Calls(threading.local):
    """The calls of compiled functions and of gradients that a thread is inside."""

    depth = 0
    gradients = 0


calls = Calls()


def call_watched(
    run: Callable[[], Any], mark: dict[str, Any], finish: Callable[[Any], steps.Reading | None]
) -> Any:
    """A compiled function runs its Python only when it is traced, so `mark` remembers whether it
    took a gradient then."""
    before = calls.gradients
    calls.depth += 1
    try:
        result = run()
    finally:
        calls.depth -= 1
    if calls.gradients > before or mark.get("_cudasim_trains"):
        mark["_cudasim_trains"] = True
        calls.gradients += 1
        if not calls.depth and (reading := finish(result)):
            steps.count(reading)
    return result


def finish_jax(result: Any) -> steps.Reading | None:
    """JAX runs a function in the background, and tells of a failure only when asked."""
    jax = sys.modules["jax"]
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree_util.tree_leaves(result)):
        return None
    jax.block_until_ready(result)
    each = [device.memory_stats() or {} for device in jax.local_devices()]
    keys = ["bytes_in_use", "peak_bytes_in_use", "peak_pool_bytes"]
    reading = steps.Reading(*(sum(stats.get(key, 0) for stats in each) for key in keys))
    return reading if reading.peak else None


class Compiled:
    """Stands in for what jax.jit returns."""

    def __init__(self, compiled: Any) -> None:
        self.__dict__.update(getattr(compiled, "__dict__", {}), _compiled=compiled)

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        return call_watched(lambda: self._compiled(*arguments, **options), vars(self), finish_jax)

    def __get__(self, owner: object, kind: object = None) -> Any:
        return self if owner is None else functools.partial(self, owner)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._compiled, name)
        if name not in ("lower", "trace", "eval_shape"):
            return found
        # These trace the function, so a later call will not; but they take no step.
        return lambda *arguments, **options: call_watched(
            lambda: found(*arguments, **options), vars(self), lambda _: None
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self._compiled,)


def watch_jax(jax: Any) -> None:
    def compiler(real: Function) -> Function:
        @functools.wraps(real)
        def compile_watched(*arguments: Any, **options: Any) -> Any:
            made = real(*arguments, **options)
            if arguments or "fun" in options:
                return Compiled(made)
            return lambda function: Compiled(made(function))

        return compile_watched

    def gradient(function: Function) -> Function:
        @functools.wraps(function)
        def take(*arguments: Any, **options: Any) -> Any:
            mark = {"_cudasim_trains": True}
            return call_watched(lambda: function(*arguments, **options), mark, finish_jax)

        return take

    def differentiator(real: Function) -> Function:
        return functools.wraps(real)(lambda *given, **options: gradient(real(*given, **options)))

    jax.jit, jax.pmap = compiler(jax.jit), compiler(jax.pmap)
    jax.grad, jax.value_and_grad = differentiator(jax.grad), differentiator(jax.value_and_grad)


def finish_tensorflow(_: object) -> steps.Reading | None:
    tf = sys.modules["tensorflow"]
    if not tf.executing_eagerly():
        return None
    devices = tf.config.list_logical_devices("GPU")
    each = [tf.config.experimental.get_memory_info(device.name) for device in devices]
    held, peak = (sum(info[key] for info in each) for key in ("current", "peak"))
    return steps.Reading(held, peak, 0) if peak else None


def watch_tensorflow(tf: Any) -> None:
    def watch(kind: Any, name: str, mark_of: Callable[[Any], dict[str, Any]]) -> None:
        real = getattr(kind, name)

        @functools.wraps(real)
        def watched(self: Any, /, *arguments: Any, **options: Any) -> Any:
            run = functools.partial(real, self, *arguments, **options)
            return call_watched(run, mark_of(self), finish_tensorflow)

        # Or AutoGraph would rewrite this as a part of the job's graph.
        vars(watched)["autograph_info__"] = None
        setattr(kind, name, watched)

    watch(tf.GradientTape, "gradient", lambda _: {"_cudasim_trains": True})
    watch(type(tf.function(lambda: None)), "__call__", vars)
