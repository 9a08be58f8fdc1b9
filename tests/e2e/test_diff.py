"""`vramcap diff`. Unless a test says otherwise, B is the same file as A, edited in place."""

import json
import os
import random
import re

import pytest

from consumers import AWKWARD_JOB, run_job
from harness import GIB, MIB, ROOT

pytestmark = pytest.mark.simulated
SEEDS = range(int(os.environ.get("SEEDS", 4)))


def diff(machine, *arguments):
    return json.loads(machine.vramcap("diff", "--json", *arguments, "a", "b").stdout)


def text(machine, *arguments):
    return " ".join(machine.vramcap("diff", *arguments, "a", "b").stdout.split())


def rows(machine, *arguments, kind="memory", gpu=0):
    """(line in A, line in B): (MiB in A, MiB in B, match)."""
    found = {}
    for row in diff(machine, *arguments)["gpus"][gpu]["lines"]:
        a, b = row["a"], row["b"]
        assert row["change"] == b["bytes"] - a["bytes"]
        if row["kind"] == kind:
            lines = tuple(side["place"] and side["place"]["line"] for side in (a, b))
            assert lines not in found
            found[lines] = (a["bytes"] // MIB, b["bytes"] // MIB, row["match"])
    return found


def compare(machine, a, b, **where_b):
    run_job(machine, "a", a)
    run_job(machine, "b", b, **where_b)
    return rows(machine)


def test_the_answer_comes_first_and_then_the_lines_that_changed(machine):
    run_job(machine, "a", "zeros(100)\nones(500)\nassert linear(400)", "--limit 1G", status=1)
    run_job(machine, "b", "\nimport os\nzeros(100)\nones(50)  # half\nlinear(400)", "--limit 1G")
    said = text(machine)
    assert said.startswith(
        "B's peak is 50.0 MiB lower than A's: 850 MiB against 900 MiB. A ran out"
    )
    assert re.search(
        "Exited with status 1 .* GPU 0: peak 900 MiB, limit 1.0 GiB, 1 refusal .* B: job .* "
        "Exited with status 0 .* GPU 0: peak 850 MiB, limit 1.0 GiB Taken from the driver",
        said,
    )
    assert (
        "-450 MiB 500 MiB 50.0 MiB train.py:4 (matched to A's train.py:3) ones(50) # half "
        "+400 MiB - 400 MiB train.py:5 (no match in A) linear(400) "
        "same 400 MiB 400 MiB 2 more lines, unchanged (see --all) "
        "-50.0 MiB 900 MiB 850 MiB in all"
    ) in said
    assert "same 100 MiB 100 MiB train.py:3" in text(machine, "--all")
    whole = diff(machine)
    (gpu,) = whole["gpus"]
    assert (whole["a"]["exit_status"], gpu["a"]["refusals"]) == (1, 1)
    assert (gpu["peak_change"], gpu["b"]["charged_peak"]) == (-50 * MIB, 850 * MIB)


CASES = {
    "a like line is put above": (
        "zeros(10)\nzeros(20)\nzeros(30)",
        "zeros(44)\nzeros(10)\nzeros(20)\nzeros(30)",
        {(None, 2): "none", (2, 3): "shifted", (3, 4): "shifted", (4, 5): "shifted"},
    ),
    "each size doubles, and so equals the next line's": (
        "zeros(10)\nzeros(20)\nzeros(40)",
        "zeros(20)\nzeros(40)\nzeros(80)",
        {(2, 2): "same", (3, 3): "same", (4, 4): "same"},
    ),
    "another operation takes the line's number": (
        "zeros(10)\nones(20)",
        "zeros(10)\nlinear(20)",
        {(2, 2): "same", (3, None): "none", (None, 3): "none"},
    ),
    "a line moves down": (
        "zeros(10)\nones(20)\nlinear(30)",
        "ones(20)\nlinear(30)\nzeros(10)",
        {(2, 4): "guess", (3, 2): "shifted", (4, 3): "shifted"},
    ),
    "two like lines change places": (
        "zeros(10)\nones(50)\nzeros(20)",
        "zeros(20)\nones(50)\nzeros(10)",
        {(2, 4): "guess", (3, 3): "same", (4, 2): "guess"},
    ),
    "a line moves into a new function": (
        "zeros(10)\nones(20)",
        "def f():\n    ones(20)\nzeros(10)\nf()",
        {(2, 4): "shifted", (3, 3): "guess"},
    ),
    "functions change places and sizes": (
        "def f():\n    zeros(10)\ndef g():\n    zeros(20)\nf(); g()",
        "def g():\n    zeros(26)\ndef f():\n    zeros(12)\nf(); g()",
        {(3, 5): "shifted", (5, 3): "shifted"},
    ),
    "a function is renamed and its sizes change": (
        "def f():\n    zeros(10)\n    ones(20)\nf()",
        "def g():\n    zeros(12)\n    ones(26)\ng()",
        {(3, 3): "guess", (4, 4): "guess"},
    ),
    "one function gives way to another": (
        "def f():\n    zeros(10)\nf()",
        "def g():\n    zeros(12)\ng()",
        {(3, None): "none", (None, 3): "none"},
    ),
    "either of two new lines could be the old one": (
        "zeros(10)",
        "pass\nzeros(12)\nzeros(14)",
        {(2, None): "none", (None, 3): "none", (None, 4): "none"},
    ),
    "a line changes its size and its neighbours": (
        "ones(2)\nzeros(10)\nlinear(4)",
        "ones(2)\npass\nzeros(12)\npass\nlinear(4)",
        {(2, 2): "same", (3, 4): "guess", (4, 6): "shifted"},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_lines_are_matched_when(machine, case):
    a, b, wanted = CASES[case]
    assert {lines: row[2] for lines, row in compare(machine, a, b).items()} == wanted


def test_a_guess_is_called_one(machine):
    compare(machine, *CASES["a function is renamed and its sizes change"][:2])
    assert "+6.0 MiB 20.0 MiB 26.0 MiB train.py:4 in g (a guess: A's train.py:4)" in text(machine)


def test_a_line_is_not_given_the_source_that_replaced_it(machine):
    compare(machine, "zeros(10)  # old", "ones(20)  # new")
    assert "train.py:2 (no match in A) ones(20) # new" in text(machine)
    assert text(machine).count("# new") == 1 and "zeros(10) # old" in text(machine)
    backward = " ".join(machine.vramcap("diff", "b", "a").stdout.split())
    assert "(no match in B) ones(20) # new" in backward and backward.count("# new") == 1
    (machine.folder / "train.py").write_text("pass\nzeros(30)  # newer\n")
    os.utime(machine.folder / "train.py", (0, 0))  # as after mv, or cp -p
    assert "ones(20) # new" in text(machine) and "newer" not in text(machine)
    assert rows(machine) == {(2, None): (10, 0, "none"), (None, 2): (0, 20, "none")}


def test_a_checkout_in_another_folder_matches_file_for_file(machine):
    code = "import data.util, model.util"
    for name, pad, sizes in ("a", "", (10, 20)), ("b", "\n\n", (24, 30)):
        for package, size in zip(("data", "model"), sizes):
            path = machine.folder / f"checkout-{name}/{package}/util.py"
            path.parent.mkdir(parents=True)
            pad += "\n" if package == "model" else ""
            path.write_text(f"from ops import *\n{pad}zeros({size})\n")
        run_job(machine, name, code, path=f"checkout-{name}/train.py")
    assert rows(machine) == {(2, 4): (10, 24, "shifted"), (3, 5): (20, 30, "shifted")}


def test_a_copy_of_the_script_is_a_guess_and_another_script_no_match(machine):
    code = "zeros(10)\nones({})\nlinear(30)"
    found = compare(machine, code.format(20), code.format(40), path="train_v2.py")
    assert found[3, 3] == (20, 40, "guess")
    run_job(machine, "b", "zeros(12)\nones(14)", path="serve.py")
    assert {match for _, _, match in rows(machine).values()} == {"none"}


def test_other_hosts_and_gpus_make_no_difference(machine):
    run_job(machine, "a", "zeros(10)")
    run_job(machine, "b", "zeros(16)", env={"CUDA_VISIBLE_DEVICES": "1"})
    for log in machine.folder.glob("b/*/*.vramcap"):
        data = log.read_bytes()
        log.write_bytes(data[:112] + b"elsewhere".ljust(72, b"\0") + data[184:])
    (gpu,) = diff(machine)["gpus"]
    assert gpu["a"]["uuid"] != gpu["b"]["uuid"] and gpu["b"]["host"] == "elsewhere"
    assert rows(machine) == {(2, 2): (10, 16, "same")}


def test_more_ranks_on_one_gpu_are_summed_and_counted(machine):
    code = """
        zeros(10)
        import subprocess, sys
        left = int(os.environ["LEFT"])
        if left: subprocess.run([sys.executable, __file__], env={**os.environ, "LEFT": str(left - 1)})
    """
    run_job(machine, "a", code, env={"LEFT": 1})
    run_job(machine, "b", code, env={"LEFT": 2})
    assert rows(machine) == {(2, 2): (20, 30, "same")}
    assert "train.py:2 (2 processes in A, 3 in B)" in text(machine)


def test_the_same_gpus_are_compared_one_by_one_and_otherwise_the_fullest(machine):
    run_job(machine, "a", "zeros(10)\nstart(1); ones(500)")
    run_job(machine, "b", "zeros(90)\nstart(1); ones(500)")
    assert [gpu["a"]["label"] for gpu in diff(machine)["gpus"]] == ["GPU 1", "GPU 0"]
    assert rows(machine, gpu=1) == {(2, 2): (10, 90, "same")}
    assert "+80.0 MiB 10.0 MiB 90.0 MiB train.py:2" in text(machine)
    run_job(machine, "b", "pass\nones(600)")
    assert rows(machine) == {(3, 3): (500, 600, "same")}
    assert "Of its 2 GPUs, only this one is compared: the fullest." in text(machine)


def test_at_picks_the_moment_and_the_peak_stands_in_for_no_refusal(machine):
    code = "early = zeros(100)\nones(2048)\nfree(linear(500)); free(early)\nzeros(10)"
    run_job(machine, "a", code, "--limit 1G")
    run_job(machine, "b", code.replace("2048", "20"), "--limit 1G")
    assert rows(machine, "--at", "end") == {(5, 5): (10, 10, "same"), (None, 3): (0, 20, "none")}
    assert rows(machine, "--at", "0") == {}
    assert rows(machine, "--at", "refusal")[4, 4] == (0, 500, "same")
    assert "at A's last refusal, and at B's peak, since it had none" in text(
        machine, "--at=refusal"
    )
    (gpu,) = diff(machine, "--at", "refusal")["gpus"]
    assert (gpu["a"]["at"], gpu["b"]["at"]) == ("refusal", "peak")


def test_both_layers_are_compared_but_not_one_that_a_job_lacks(machine):
    compare(machine, "pooled(10)", "pass\npooled(50)")
    assert rows(machine, kind="pooled") == {(2, 3): (10, 50, "shifted")}
    assert rows(machine, kind="pool") == {(2, 3): (32, 64, "shifted")}
    assert "B's peak of tensors is 40.0 MiB higher than A's" in text(machine)
    assert re.search("Tensors and other pooled blocks .* Taken from the driver", text(machine))
    run_job(machine, "b", "zeros(10)")
    assert rows(machine, kind="pooled") == {}
    assert "Only A's logs have tensors" in text(machine)


def test_a_function_too_long_to_align_is_paired_by_guesses(machine):
    code = "".join(f"zeros({2 + 2 * (n % 2)})\n" for n in range(1001))
    found = compare(machine, code, code)
    assert len(found) == 1001
    assert all(a == b and row[2] == "guess" for (a, b), row in found.items())


def test_jobs_with_no_gpu_the_same_job_twice_and_bad_usage(machine):
    machine.run("--log a", ["true"])
    machine.run("--log b", ["true"])
    assert text(machine).startswith("Neither job's logs show any use of a GPU.")
    run_job(machine, "b", "zeros(10)")
    assert rows(machine) == {(None, 2): (0, 10, "none")}
    assert "Its logs show no use of a GPU." in text(machine)
    sample = ROOT / "tests/samples/format-1"
    same = json.loads(machine.vramcap("diff", "--json", sample, sample).stdout)
    assert {(row["match"], row["change"]) for row in same["gpus"][0]["lines"]} == {("same", 0)}
    assert same["gpus"][0]["a"]["limit"] == GIB and "A and B are the same job." in same["notes"]
    assert "needs two jobs" in machine.vramcap("diff", "a", status=2).stderr
    assert "cannot read c" in machine.vramcap("diff", "a", "c", status=1).stderr


def test_users_text_cannot_drive_the_terminal(machine):
    run_job(machine, "a", "ones(2)")
    run_job(machine, "b", AWKWARD_JOB)
    said = machine.vramcap("diff", "--all", "a", "b", errors="strict").stdout
    assert r"\x0d=1+1:1" in said and "\t" not in said
    assert len(diff(machine)["gpus"][0]["lines"]) == 15


@pytest.mark.parametrize("command", ["diff", "export", "run"])
def test_help_shows_a_commands_own_help(machine, command):
    said = machine.vramcap("help", command).stdout
    assert said == machine.vramcap(command, "--help").stdout
    assert said.startswith(f"usage: vramcap {command}") and "Examples:" in said
    assert 'no command "nothing"' in machine.vramcap("help", "nothing", status=2).stderr


class Program:
    """Functions of statements, each of which keeps its name through edits. No two ever have the
    same size. A statement is (name, operation, MiB), or None for a comment."""

    def __init__(self, rng):
        self.rng = rng
        self.sizes = rng.sample(range(2, 400, 2), 150)
        self.edited = set()
        self.functions = {
            f"f{n}": [self.statement() for _ in range(rng.randint(1, 8))] for n in range(5)
        }

    def statement(self):
        size = self.sizes.pop()
        return (size, self.rng.choice(["zeros", "ones", "linear"]), size)

    def insert(self, statement):
        body = self.rng.choice(list(self.functions.values()))
        body.insert(self.rng.randint(0, len(body)), statement)

    def edit(self, kind):
        """Edits a statement at most once: after two, nothing in a log tells it from a new one."""
        body = self.rng.choice(list(self.functions.values()))
        places = [n for n, s in enumerate(body) if s and s[0] not in self.edited]
        if kind == "comment":
            self.insert(None)
        elif kind == "insert":
            self.insert(new := self.statement())
            self.edited.add(new[0])
        elif kind == "reorder":
            name = self.rng.choice(list(self.functions))
            self.functions[name] = self.functions.pop(name)
        elif places:
            at = self.rng.choice(places)
            name, op, _ = statement = body.pop(at)
            self.edited.add(name)
            if kind == "resize":
                body.insert(at, (name, op, self.sizes.pop()))
            elif kind == "move":
                self.insert(statement)

    def write(self):
        """The code, and each line's statement."""
        code, lines = [], {}
        for function, body in self.functions.items():
            code.append(f"def {function}():")
            for statement in body:
                code.append(f"    {statement[1]}({statement[2]})" if statement else "    # a note")
                if statement:
                    lines[len(code) + 1] = statement
            code.append("    return")
        return "\n".join(code + [f"{function}()" for function in sorted(self.functions)]), lines


@pytest.mark.parametrize("seed", SEEDS)
def test_random_edits_keep_every_byte_and_a_doubtful_pair_is_a_guess(machine, seed):
    rng = random.Random(seed)
    for _ in range(3):
        program = Program(rng)
        code_a, lines_a = program.write()
        kinds = ["comment", "comment", "insert", "delete", "resize", "move", "reorder"]
        for kind in rng.choices(kinds, k=rng.randint(1, 12)):
            program.edit(kind)
        code_b, lines_b = program.write()
        found = compare(machine, code_a, code_b)
        story = f"{code_a}\n\nbecame\n\n{code_b}\n\n{found}"

        assert {a: row[0] for (a, _), row in found.items() if a} == {
            n: s[2] for n, s in lines_a.items()
        }
        assert {b: row[1] for (_, b), row in found.items() if b} == {
            n: s[2] for n, s in lines_b.items()
        }
        line_in_b = {statement[0]: line for line, statement in lines_b.items()}
        sizes_a, sizes_b = ({s[2] for s in lines.values()} for lines in (lines_a, lines_b))
        for (a, b), (_, _, match) in found.items():
            if a and lines_a[a][0] not in program.edited:
                assert b == line_in_b[lines_a[a][0]], story
            if a and b:
                assert lines_a[a][1] == lines_b[b][1], story
            if match in ("same", "shifted") and lines_a[a][0] != lines_b[b][0]:
                # One line is gone or resized, and another like it now has a new size in its very
                # place. The logs are those of a plain edit of that line.
                assert lines_a[a][2] not in sizes_b and lines_b[b][2] not in sizes_a, story
