import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import sanitizers
from harness import REAL_GPU, SOAK, Machine

FIGURES = Counter()
LOOPS = []

# A test run that is started in the background ignores these, and so would every job that it starts.
# A handler, unlike that, is not inherited.
for ignored in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
    if signal.getsignal(ignored) == signal.SIG_IGN:
        signal.signal(ignored, lambda *_: None)


@pytest.fixture
def figures():
    """What was done and what was lost, which is printed at the end."""
    return FIGURES


def pytest_addoption(parser):
    parser.addoption("--busy-loops", type=int, default=0, help="to run beside all the tests")


def pytest_sessionstart(session):
    """Each loop has a session of its own, as each job has, since Linux shares the processors out by
    session. A loop ends by itself once pytest has gone."""
    if not hasattr(session.config, "workerinput"):
        for _ in range(session.config.option.busy_loops):
            line = "while kill -0 $PPID; do :; done >/dev/null 2>&1"
            LOOPS.append(subprocess.Popen(["sh", "-c", line], start_new_session=True))


def pytest_sessionfinish():
    for loop in LOOPS:
        loop.kill()
        loop.wait()


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if SOAK or not item.get_closest_marker("soak")]


def pytest_terminal_summary(terminalreporter):
    for name, count in sorted((+FIGURES).items()):
        terminalreporter.write_line(f"{count:>14,}  {name}")


@pytest.fixture
def machine(request, tmp_path, tmp_path_factory):
    if REAL_GPU and request.node.get_closest_marker("simulated"):
        pytest.skip("needs the simulator's own count or controls")
    if why := sanitizers.why_excluded(request.node.name):
        pytest.skip(why)
    made = Machine(tmp_path)
    if sanitizers.KIND:
        made.reports = tmp_path_factory.mktemp("reports")
        made.env.update(sanitizers.options(made.reports))
    yield made
    made.close()
    if sanitizers.KIND and (reports := sanitizers.take_reports(made.reports)):
        pytest.fail(reports[0], pytrace=False)


@pytest.fixture
def small_disk(request, machine):
    """A file system of 4 MiB or the size given, in a namespace that we reach through its holder."""
    point = machine.folder / "disk"
    point.mkdir()
    size = getattr(request, "param", "4m")
    line = f"mount -t tmpfs -o size={size},mode=700 none disk && echo && cat"
    holder = machine.start(
        "unshare", "--map-root-user", "--mount", "sh", "-c", line, stderr=subprocess.STDOUT
    )
    answer = holder.stdout.readline()
    if answer != "\n":
        pytest.skip(f"needs a mount namespace: {answer}")
    return Path(f"/proc/{holder.pid}/root{point}")
