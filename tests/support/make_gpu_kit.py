"""Gathers into build/kit what `make test-gpu` needs on a machine that can install nothing: the
command's libraries and pytest. Copy the checkout there, with its build folder."""

import importlib.util
import os
import re
import shutil
import subprocess
from pathlib import Path

BUILD = Path(os.environ.get("BUILD", "build"))
KIT = BUILD / "kit"
GLIBC = re.compile(r"lib(c|m|dl|rt|pthread)\.so")
PACKAGES = ["pytest", "_pytest", "pluggy", "iniconfig", "packaging", "attr", "attrs", "py"]

shutil.rmtree(KIT, ignore_errors=True)
(KIT / "lib").mkdir(parents=True)
(KIT / "python").mkdir()

unwinder = subprocess.check_output(["cc", "-print-file-name=libunwind.so.8"], text=True).strip()
needed = subprocess.check_output(["ldd", BUILD / "bin/vramcap", unwinder], text=True)
for path in {unwinder, *re.findall(r"=> (/\S+)", needed)}:
    if not GLIBC.search(path):
        shutil.copy(path, KIT / "lib")

for name in PACKAGES:
    spec = importlib.util.find_spec(name)
    if spec and spec.submodule_search_locations:
        skip = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(spec.origin).parent, KIT / "python" / name, ignore=skip)
    elif spec:
        shutil.copy(spec.origin, KIT / "python")
print(f"{KIT} is ready")
