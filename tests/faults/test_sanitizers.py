"""A sanitized build really is one. Only the sanitized runs of the suites collect this."""

import pytest

import sanitizers
from harness import PROGRAMS

MISUSES = {
    "address": {"freed": "heap-use-after-free", "misaligned": "store to misaligned address"},
    "thread": {"raced": "data race"},
}


@pytest.mark.parametrize(("misuse", "words"), MISUSES.get(sanitizers.KIND, {}).items())
def test_a_bad_store_inside_the_library_is_reported(machine, misuse, words):
    job = machine.run("", [PROGRAMS / "misuser", misuse], status=None)
    report = "".join(sanitizers.take_reports(machine.reports)) + job.stderr
    assert job.returncode and words in report and "preload/interpose/public.c" in report
