"""The recipes, as docs/recipes.md gives them, with the tarball in ~/vramcap."""

import re
import shutil

import pytest

from harness import GIB, ROOT, lines_of
from installing import JOB
from outside import installed


def recipe(heading, number=0):
    section = (ROOT / "docs/recipes.md").read_text().partition(f"\n## {heading}\n")[2]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[number]


def move_in(machine, tree, *environments):
    (machine.folder / "vramcap").symlink_to(tree)
    folders = [f"{folder}/bin" for folder in (tree, *environments)]
    machine.env.update(HOME=machine.folder, PATH=":".join([*folders, machine.env["PATH"]]))


@pytest.fixture
def apptainer(machine, tree, old_system):
    python = installed("python-3.11")
    move_in(machine, tree, installed("apptainer"))
    (machine.folder / "image.sif").symlink_to(old_system)
    shutil.copy(JOB, machine.folder / "train.py")
    machine.env.update(
        APPTAINER_USERNS=1,
        APPTAINER_MOUNT=f"type=bind,src={python},dst={python}",
        APPTAINERENV_PATH=f"{python}/bin:/bin",
        APPTAINERENV_LD_LIBRARY_PATH="/build/simulator",
    )
    return machine


@pytest.mark.parametrize("wrapped_outside", [False, True])
def test_apptainer(apptainer, tree, wrapped_outside):
    line = recipe("Apptainer", wrapped_outside)
    if wrapped_outside:
        line = line.replace("/opt/vramcap", str(tree))
    ran = apptainer.call("bash", "-c", line, status=None)
    assert ran.stdout.startswith("the GPU has 8192 MiB\n"), ran.stderr
    assert "4.0 GiB train.py:" in apptainer.text()


def test_torchrun(pytorch, tree):
    move_in(pytorch, tree, installed("pytorch"))
    code = """
        import torch
        rank = int(os.environ["LOCAL_RANK"])
        torch.cuda.set_device(rank)
        assert torch.cuda.mem_get_info()[1] == 8 * GIB
        held = torch.empty((rank + 1) * GIB, dtype=torch.uint8, device="cuda")
    """
    pytorch.script(code, "train.py")
    pytorch.call("bash", "-c", recipe("torchrun"), env={"PET_LOCAL_ADDR": "127.0.0.1"})
    tensors = pytorch.sites(kind="tensor")
    held = [(site["bytes_at_peak"], lines_of(site, "train.py")) for site in tensors]
    assert sorted(held) == [(GIB, [6]), (2 * GIB, [6])]
    assert [gpu["processes"] for gpu in pytorch.report()["gpus"]] == [1, 1]


NOTEBOOK = """
import sys
from jupyter_client.manager import start_new_kernel

def cell(code, interrupts=False):
    def show(message):
        print(message["content"].get("text", ""), end="")
        if interrupts and message["msg_type"] == "stream":
            manager.interrupt_kernel()
    reply = client.execute_interactive(code, output_hook=show, timeout=120)
    print(reply["content"].get("ename", "ok"))

manager, client = start_new_kernel(kernel_name="capped", startup_timeout=120)
try:
    cell("from cuda import *; start()\\nkept = alloc(GIB)\\nprint(info()[1], bool(alloc(8 * GIB)))")
    cell("import time; print('asleep')\\nwhile True: time.sleep(0.05)", interrupts=True)
    cell(sys.argv[1])
finally:
    manager.shutdown_kernel(now=True)
"""


def test_a_jupyter_kernel(machine, tree):
    move_in(machine, tree, installed("jupyter"))
    kernel = machine.folder / ".local/share/jupyter/kernels/capped/kernel.json"
    kernel.parent.mkdir(parents=True)
    library = shutil.copytree(machine.env["PYTHONPATH"], machine.folder / "site-packages")
    kernel.write_text(recipe("Jupyter"))
    (in_a_cell,) = re.findall(r"`(!vramcap.*?)`", (ROOT / "docs/recipes.md").read_text())
    env = {"PYTHONPATH": library, "XDG_DATA_HOME": None, "NO_COLOR": 1}
    output = machine.call("python", "-c", NOTEBOOK, in_a_cell, env=env).stdout
    assert output.startswith(f"{8 * GIB} False\nok\nasleep\nKeyboardInterrupt\n")
    assert re.search(r"1\.0 GiB +\S*\d+\.py:2", output), output
    assert [site["bytes_at_end"] for site in machine.sites()] == [GIB]
