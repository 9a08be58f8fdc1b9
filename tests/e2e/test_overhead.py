"""Contexts, modules and launches, whose memory is known only from NVML."""

import pytest

from harness import CONTEXT, GIB, MIB, lines_of

pytestmark = pytest.mark.simulated


def test_a_primary_context_retained_thrice_and_released_twice_is_charged_once(machine):
    code = """
        start(); start(); start()
        alloc(100 * MIB)
        ok(cu.DevicePrimaryCtxRelease(0)); ok(cu.DevicePrimaryCtxRelease_v2(0))
        same(charged(), 400 * MIB)
    """
    machine.run("--limit 1G", code)
    assert machine.device()["charged_last"] == 400 * MIB


@pytest.mark.parametrize("end", ["Release", "Release_v2", "Reset", "Reset_v2"])
def test_the_end_of_a_primary_context_credits_its_blocks_but_not_pools_or_physical(machine, end):
    code = f"""
        start()
        alloc(100 * MIB), alloc(1), make(cu.Array3DCreate_v2, shape(2048, 2048))
        create(64 * MIB), make(cu.MemAllocAsync, 32 * MIB, 0)
        ok(cu.DevicePrimaryCtx{end}(0))
        start()
        same((charged(), sim.held(0)), (396 * MIB, 396 * MIB))
    """
    machine.run("--limit 1G", code)


@pytest.mark.parametrize(
    ("create", "destroy"),
    [
        ("CtxCreate, 0, 0", "CtxDestroy"),
        ("CtxCreate_v2, 0, 0", "CtxDetach"),
        ("CtxCreate_v3, 0, 0, 0, 0", "CtxDestroy_v2"),
        ("CtxCreate_v4, 0, 0, 0", "CtxDestroy_v2"),
    ],
)
def test_created_contexts_are_charged_refused_and_credited(machine, create, destroy):
    code = f"""
        primary = start()
        alloc(100 * MIB)
        made = make(cu.{create})
        alloc(200 * MIB)
        same(charged(), 900 * MIB)
        same(make(cu.{create}), None)
        same((make(cu.CtxGetCurrent), sim.held(0)), (made, 900 * MIB))
        ok(cu.{destroy}(made))
        same((make(cu.CtxGetCurrent), charged()), (primary, 400 * MIB))
    """
    machine.run("--limit 1G", code)
    assert machine.device()["charged_peak"] == 900 * MIB


def test_a_detach_that_is_not_the_last_credits_nothing(machine):
    code = """
        ok(cu.Init(0))
        made = make(cu.CtxCreate_v2, 0, 0)
        alloc(100 * MIB); make(cu.CtxAttach, 0)
        ok(cu.CtxDetach(made))
        same(charged(), 400 * MIB)
    """
    machine.run("--limit 1G", code)


def test_a_green_context_brings_and_takes_the_primary_one(machine):
    machine.run(
        "--limit 1G", "ok(cu.Init(0)); ok(cu.GreenCtxDestroy(make(cu.GreenCtxCreate, 0, 0, 0)))"
    )
    assert (machine.device()["charged_peak"], machine.device()["charged_last"]) == (CONTEXT, 0)


def test_a_limit_too_small_for_a_context_says_so(machine):
    code = "ok(cu.Init(0)); same(make(cu.DevicePrimaryCtxRetain, 0), None); same(sim.held(0), 0)"
    assert "refused 300 MiB for a context or module" in machine.run("--limit 100M", code).stderr


def test_overhead_is_a_site_apart_from_allocations_on_the_same_line(machine):
    machine.run("--limit 1G", "start(); alloc(8 * MIB)")
    (overhead,) = machine.sites(kind="overhead")
    (memory,) = machine.sites()
    assert lines_of(overhead, "job1.py") == lines_of(memory, "job1.py") == [2]
    assert (overhead["bytes_at_peak"], memory["bytes_at_peak"]) == (CONTEXT, 8 * MIB)


def test_a_larger_stack_limit_is_charged_or_undone(machine):
    code = """
        start()
        ok(cu.CtxSetLimit(0, 9 * KIB))
        same(charged(), 556 * MIB)
        same(cu.CtxSetLimit(0, 64 * KIB), OUT_OF_MEMORY)
        same((make(cu.CtxGetLimit, 0), sim.held(0)), (9 * KIB, 556 * MIB))
    """
    machine.run("--limit 1G", code)


def test_lazy_loads_and_launches_count_and_overshoot_only_so_far(machine):
    code = """
        start()
        known = kernel(data=100 * MIB, local=5 * KIB)
        same(charged(), 300 * MIB)
        ok(launch(known))
        same(charged(), 528 * MIB)
        ok(launch(kernel(data=700 * MIB)))
        same([alloc(1), launch(kernel(data=MIB)), launch(known)], [None, OUT_OF_MEMORY, 0])
    """
    machine.run("--limit 1G", code)
    assert machine.device()["overshoot_peak"] == 204 * MIB


@pytest.mark.parametrize("mode", ["no-figures", "no-list", "absent"])
def test_with_less_from_nvml_the_job_runs_and_the_report_says_what_is_unknown(machine, mode):
    is_charged = mode == "no-figures"
    code = f"""
        start()
        same(charged(), {CONTEXT * is_charged})
        leave(0)
        same(alloc(1), None)
    """
    machine.run("--limit 1G", code, env={"CUDASIM_NVML": mode})
    assert machine.device()["charged_peak"] == GIB
    assert ("is unknown" if mode == "absent" else "estimated from the whole card") in machine.text()


def test_an_estimate_is_not_enforced_beside_a_neighbour_whose_figure_is_unknown(machine):
    env = {"CUDASIM_NVML": "no-figures"}
    neighbour = machine.start(*machine.script("start(); pause()"), env=env)
    neighbour.stdout.readline()
    machine.run("--limit 1G", "start(); assert alloc(GIB)", env=env)
    (site,) = machine.sites(kind="overhead")
    assert (site["bytes_at_end"], site["charged"]) == (CONTEXT, False)
    neighbour.communicate("\n")
