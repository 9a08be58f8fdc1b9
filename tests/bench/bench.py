"""What the library adds to an allocation and its free, in null pairs: the same two calls, unwrapped,
on a driver that only takes a mutex."""

import os
import subprocess
import tempfile
from pathlib import Path

BUILD = Path(os.environ.get("BUILD", "build")).resolve()
CASES = [
    ("--job-limit --no-log", ["--no-log"], 0, 0),
    ("the same, with 100,000 live blocks", ["--no-log"], 100_000, 0),
    ("logged, with 30 native frames", [], 0, 25),
]


def nanoseconds(wrapper, live, depth):
    with tempfile.TemporaryDirectory() as folder:
        command = [*wrapper, BUILD / "bench/pairs", str(live), str(depth)]
        return float(subprocess.check_output(command, cwd=folder))


null = min(nanoseconds([], 0, 0) for _ in range(3))
print(f"{'null pair':40}{null:7.0f} ns")
for name, flags, live, depth in CASES:
    wrapper = [BUILD / "bin/vramcap", "run", "--quiet", "--job-limit=1T", "--state-dir=.", *flags]
    added = min(nanoseconds(wrapper, live, depth) for _ in range(3)) - null
    print(f"{name:40}{added:+7.0f} ns{added / null:+7.1f} null pairs")
