"""SIGKILL loses no call that had returned, and no quota. See programs/counter.c."""

import os
import random
import signal
import struct
import time

from harness import MIB, PROGRAMS, SEED
from sabotage import FOR_EVER, Saboteur, environment, every_log, remove_logs, scaled

BLOCK = 4 * MIB
BATCH = 50
# The number of kills, and of the calls that they are spread over.
RUNS = {
    "local": (scaled(1000, 10_000), 4000),
    "network": (scaled(200, 5000), 400),
    "local, compacting": (scaled(60, 2000), 30_000),
    "network, compacting": (200, 25_000),
}


class Victims:
    """Processes of one job, which are killed in turn, and then checked against one report."""

    def __init__(self, machine, tally, disk):
        self.machine, self.tally, self.disk = machine, tally, disk
        self.file = machine.folder / "returned"
        self.file.write_bytes(bytes(32))
        self.counts = {}

    def command(self, seed, threads, calls):
        return [PROGRAMS / "counter", seed, threads, calls, self.file]

    def returned(self):
        return struct.unpack("4Q", self.file.read_bytes())

    def bury(self, job, threads):
        result = self.machine.finish(job, status=None)
        assert result.returncode in (0, -signal.SIGKILL), result.stderr
        *returned, slow = self.returned()
        # The job comes before its log, as docs/log-format.md says: it leaves a stalled one behind.
        was_behind = slow and "network" in self.disk
        self.tally[f"kills, {self.disk}"] += result.returncode != 0
        self.file.write_bytes(bytes(32))
        for log in self.machine.folder.glob(f"vramcap-logs/*/*.{job.pid}.*.vramcap"):
            is_inside = log.with_suffix(".vramcap.new").exists()
            self.tally[f"kills inside a compaction, {self.disk}"] += is_inside
            was_behind = was_behind or b"outran its log" in log.read_bytes()
        self.tally[f"kills after the log fell behind, {self.disk}"] += bool(was_behind)
        self.counts[job.pid] = (returned, threads, was_behind)
        if len(self.counts) == BATCH:
            self.check()

    def check(self):
        logs = self.machine.logs()
        processes = self.machine.report(*logs)["processes"] if logs else []
        assert sorted(p["log"] for p in processes) == [str(log) for log in logs], "did not open"
        # A kill can end a write between two pages. That call has not returned.
        for state in (process["log_state"] for process in processes):
            assert state == "whole" or (state == "cut" and "network" in self.disk)
            self.tally[f"kills that cut a write short, {self.disk}"] += state == "cut"
        logged = {p["pid"]: calls_in(p) for p in processes}
        for pid, (returned, threads, was_behind) in self.counts.items():
            in_flight = [a - b for a, b in zip(logged.get(pid, (0, 0, 0)), returned)]
            assert sum(in_flight) <= threads
            if was_behind:
                continue
            assert min(in_flight) >= 0, f"returned {returned}, and logged {logged.get(pid)}"
            self.tally[f"calls that had returned before a kill, {self.disk}"] += sum(returned)
        self.counts.clear()
        remove_logs(self.machine.folder)

    def finish(self, env):
        """A last process gets the whole limit, and removes the quota file."""
        self.check()
        behind = self.tally[f"kills after the log fell behind, {self.disk}"]
        assert behind < self.tally[f"kills, {self.disk}"] / 2
        self.machine.call(*self.command(0, 1, 1), env=env)
        assert not (self.machine.state / f"vramcap-{os.geteuid()}").exists()


def calls_in(process):
    sites = [site for site in process["sites"] if site["kind"] == "memory"]
    allocations = sum(site["allocations"] for site in sites)
    held = sum(site["bytes_at_end"] for site in sites) // BLOCK
    return allocations, allocations - held, sum(d["refusals"] for d in process["devices"])


def seconds_for(machine, command, env):
    """The best of a few, so that kills fall inside the run on any machine."""
    times = []
    for _ in range(3):
        start = time.monotonic()
        machine.call(*command, env=env)
        times.append(time.monotonic() - start)
    remove_logs(machine.folder)
    return min(times)


@every_log
def test_a_kill_at_a_random_instant_loses_nothing(machine, tally, disk):
    kills, calls = RUNS[disk]
    chance = random.Random(SEED)
    env = environment(machine, "--job-limit 256M", disk)
    victims = Victims(machine, tally, disk)
    span = seconds_for(machine, victims.command(0, 1, calls), env)
    victims.file.write_bytes(bytes(32))
    for _ in range(kills):
        threads = chance.choice([1, 1, 3])
        job = machine.start(*victims.command(chance.getrandbits(30), threads, FOR_EVER), env=env)
        time.sleep(chance.uniform(0, span))
        job.kill()
        victims.bury(job, threads)
    victims.finish(env)
    assert tally[f"calls that had returned before a kill, {disk}"] > kills


@every_log
def test_a_kill_at_any_call_on_a_file_loses_nothing(machine, tally, disk):
    env = environment(machine, "--job-limit 256M", disk)
    victims = Victims(machine, tally, disk)
    command = victims.command(SEED, 1, 20 if disk == "network" else RUNS[disk][1])
    saboteur = Saboteur(machine, "files", command, env)
    points = saboteur.points(scaled(20, 100) if "compacting" in disk else 2000)
    victims.file.write_bytes(bytes(32))
    remove_logs(machine.folder)
    for point in points:
        job = saboteur.stopped_at(point)
        job.kill()
        victims.bury(job, 1)
    victims.finish(env)
