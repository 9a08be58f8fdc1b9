"""Software from conda-forge and Debian that the full tests run against, cached outside the checkout.

python3 tests/support/outside.py NAME...    installs each, and prints its folder
With no name, it installs all that `make test-full` needs, about in the order of their use.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vramcap"
PYTHONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"]
FREE_THREADED = ["3.13", "3.14"]

# NVIDIA licenses its driver for use with its hardware only, so no package here may hold the real
# libcuda or NVML, or depend on one that does, such as cuda-compat.
SPECS = {
    "stub-12": ["cuda-driver-dev_linux-64=12.9.79"],
    "stub-13": ["cuda-driver-dev_linux-64=13.2.75"],
    "headers-12": ["cuda-cudart-dev_linux-64=12.6.77", "cuda-crt-dev_linux-64=12.6"],
    "headers-13": ["cuda-cudart-dev_linux-64=13.2.75", "cuda-nvml-dev=13.2.51"],
    "bindings": ["python=3.12", "nvidia-ml-py=13.580.65"],
    "glibc-2.17": ["sysroot_linux-64=2.17"],
    "jupyter": ["python=3.12", "ipykernel=6"],
    "apptainer": ["apptainer=1.4.5"],
    "environment-modules": ["environment-modules=5.1.1"],
    "lmod": ["lmod=8.7.25"],
    "geckodriver": ["geckodriver=0.37.1"],
    "pytorch": ["pytorch=2.5.1=cuda126*", "numpy"],
    "pytorch-2.10": [
        "pytorch=2.10.0=cuda129*",
        "python=3.13",
        "numpy",
        "transformers=5.9.0",
        "accelerate=1.13.0",
        "lightning=2.6.6",
        "ipykernel=6",
    ],
    "tensorflow": ["tensorflow-base=2.14.0=cuda118*", "numpy=1"],
    "tensorflow-2.19": ["tensorflow-base=2.19.1=cpu*", "python=3.12"],
    "jax": ["jaxlib=0.10.2=cuda129*", "jax=0.10.2"],
    "cupy": ["cupy=12.3.0", "cudatoolkit=11.8", "python=3.10", "numpy=1"],
    "ruff": ["ruff=0.15.9"],
    "python-3.8": ["python=3.8"],
    **{f"python-{version}t": [f"python-freethreading={version}"] for version in FREE_THREADED},
    **{f"python-{version}": [f"python={version}"] for version in PYTHONS},
}
FOR_SOAK = ["tensorflow-2.19"]
# These let a CUDA build be chosen on a machine with no card.
CUDA_VERSIONS = {
    "pytorch": "12.6",
    "pytorch-2.10": "12.9",
    "tensorflow": "11.8",
    "jax": "12.9",
    "cupy": "11.8",
}


def is_installed(name: str) -> bool:
    stamp = CACHE / name / ".spec"
    return stamp.exists() and stamp.read_text() == str(SPECS[name])


def installed(name: str) -> Path:
    if not is_installed(name):
        CACHE.mkdir(parents=True, exist_ok=True)
        with open(CACHE / ".lock", "w") as lock:  # tests run side by side
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not is_installed(name):
                install(name)
    return CACHE / name


def install(name: str) -> None:
    folder = CACHE / name
    if not shutil.which("micromamba"):
        sys.exit(f"micromamba is needed, to install {' '.join(SPECS[name])} from conda-forge")
    shutil.rmtree(folder, ignore_errors=True)
    env = {
        **os.environ,
        "CONDA_OVERRIDE_CUDA": CUDA_VERSIONS.get(name, ""),
        "CONDA_PKGS_DIRS": str(CACHE / ".packages"),
    }
    create = ["micromamba", "create", "-y", "-q", "-p", folder, "-c", "conda-forge", *SPECS[name]]
    subprocess.run(create, env=env, stdout=sys.stderr, check=True)
    # The archives, once unpacked, would be 7 GB more.
    clean = ["micromamba", "clean", "-y", "-q", "--tarballs"]
    subprocess.run(clean, env=env, stdout=subprocess.DEVNULL, check=True)
    # Most files are linked into the folder. These packages' are copied, which would be 3 GB more.
    for copied in ("triton", "jaxlib", "tensorflow-base"):
        find = ["find", CACHE / ".packages", "-maxdepth", "5", "-name", f"{copied}-[0-9]*"]
        subprocess.run([*find, "-prune", "-exec", "rm", "-r", "{}", "+"], check=True)
    (folder / ".spec").write_text(str(SPECS[name]))


def unpacked(package: str) -> Path:
    """A Debian package's files. It is not installed, since that would start its daemon."""
    download = f"apt-get download -qq {package}"
    return unpack(f"debian-{package}", f"{download} || (apt-get update -qq && {download})")


def unpack(name: str, download: str) -> Path:
    folder = CACHE / name
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            subprocess.run(["sh", "-c", download], cwd=scratch, check=True)
            for archive in Path(scratch).glob("*.deb"):
                subprocess.run(["dpkg", "-x", archive, "files"], cwd=scratch, check=True)
            Path(scratch, "files").rename(folder)
    return folder


if __name__ == "__main__":
    for wanted in sys.argv[1:] or [name for name in SPECS if name not in FOR_SOAK]:
        print(installed(wanted))
        time.sleep(0.1)  # so that a test which waits for the lock gets it
