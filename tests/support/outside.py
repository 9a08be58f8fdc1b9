"""Software from PyPI, conda-forge and Debian for the full tests, cached outside the checkout.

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
    # From 13 on, CuPy carries a private runtime, which cannot start on a simulated driver.
    "cupy": ["cupy=12.3.0", "cudatoolkit=11.8", "python=3.10", "numpy=1"],
    "uv": ["uv"],
    "ruff": ["ruff=0.15.9"],
    "python-3.8": ["python=3.8"],
    **{f"python-{version}t": [f"python-freethreading={version}"] for version in FREE_THREADED},
    **{f"python-{version}": [f"python={version}"] for version in PYTHONS},
}
# The frameworks as people install them: each is a virtual environment that uv fills with wheels.
WHEELS = {
    "pytorch-wheel": [
        "torch==2.16.0",
        "torchvision==0.29.2",
        "timm==1.0.32",
        "transformers==5.27.1",
        "peft==0.22.0",
        "diffusers==0.43.0",
        "accelerate==1.16.0",
        "lightning==2.6.6",
        "ipykernel==6.*",
    ],
    "optuna": ["optuna==4.9.0"],
    "jax-wheel": ["jax[cuda13]==0.12.1"],
    # This TensorFlow allows NumPy 2.6, but cannot be imported with it.
    "tensorflow-wheel": ["tensorflow[and-cuda]==2.22.1", "numpy<2.6"],
}
# Only `make soak` needs these. They have no wheels for a Python after 3.11 or 3.12.
OLD_WHEELS = {
    f"pytorch-{release}": [f"torch=={release}", "numpy<2", "setuptools<70"]
    for release in ("2.1.0", "2.2.2")
}
WHEELS.update(OLD_WHEELS)
# Their dependencies are taken as they were at this time, so that no later release breaks a test.
WHEELS_AS_OF = "2026-12-31T00:00:00Z"
SPECS.update(WHEELS)
# These let a CUDA build be chosen on a machine with no card.
CUDA_VERSIONS = {"pytorch": "12.6", "cupy": "11.8"}


def is_installed(name: str) -> bool:
    stamp = CACHE / name / ".spec"
    return stamp.exists() and stamp.read_text() == str(SPECS[name])


def installed(name: str) -> Path:
    if not is_installed(name):
        python = "python-3.11" if name in OLD_WHEELS else "python-3.13"
        tools = [installed("uv"), installed(python)] if name in WHEELS else []
        CACHE.mkdir(parents=True, exist_ok=True)
        with open(CACHE / ".lock", "w") as lock:  # tests run side by side
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not is_installed(name):
                shutil.rmtree(CACHE / name, ignore_errors=True)
                (install_wheels if tools else install_conda)(name, *tools)
                if name in WHEELS or name in CUDA_VERSIONS:
                    prune(name)
                (CACHE / name / ".spec").write_text(str(SPECS[name]))
    return CACHE / name


def prune(name: str) -> None:
    """Saves 5 GB. Nothing loads these libraries on the simulator, and a file that conda copied is
    otherwise kept twice."""
    for pattern in "libcudnn_engines*.so*", "libcusolverMg.so*":
        for folder in CACHE / name, CACHE / ".wheels":
            for file in list(folder.rglob(pattern)):
                file.unlink()
    shutil.rmtree(CACHE / ".packages", ignore_errors=True)


def install_wheels(name: str, uv: Path, python: Path) -> None:
    """The files are linked from uv's cache, so that two environments share NVIDIA's libraries."""
    env = {**os.environ, "UV_CACHE_DIR": str(CACHE / ".wheels"), "UV_SYSTEM_CERTS": "1"}
    env["UV_EXCLUDE_NEWER"] = WHEELS_AS_OF
    for step in (
        ["venv", "--python", python / "bin/python", CACHE / name],
        ["pip", "install", "--compile-bytecode", "--python", CACHE / name, *SPECS[name]],
    ):
        subprocess.run([uv / "bin/uv", "-q", *step], env=env, stdout=sys.stderr, check=True)


def install_conda(name: str) -> None:
    folder = CACHE / name
    if not shutil.which("micromamba"):
        sys.exit(f"micromamba is needed, to install {' '.join(SPECS[name])} from conda-forge")
    env = {
        **os.environ,
        "CONDA_OVERRIDE_CUDA": CUDA_VERSIONS.get(name, ""),
        "CONDA_PKGS_DIRS": str(CACHE / ".packages"),
    }
    create = ["micromamba", "create", "-y", "-q", "-p", folder, "-c", "conda-forge", *SPECS[name]]
    subprocess.run(create, env=env, stdout=sys.stderr, check=True)
    # The archives would take 3 GB more.
    clean = ["micromamba", "clean", "-y", "-q", "--tarballs"]
    subprocess.run(clean, env=env, stdout=subprocess.DEVNULL, check=True)


def unpacked(package: str) -> Path:
    """A Debian package's files. It is not installed, since that would start its daemon."""
    download = f"apt-get download -qq {package}"
    return unpack(f"debian-{package}", f"{download} || (apt-get update -qq && {download})")


def unpacked_for_arm(*packages: str) -> Path:
    """The same for arm64, from lists of its own, so that the machine's apt is left as it is."""
    settings = ["APT::Architecture=arm64", "APT::Architectures=arm64", "Dir::Cache=$PWD"]
    settings += ["Dir::State::Lists=$PWD", "Dir::State::status=/dev/null"]
    apt = f"apt-get -qq -o {' -o '.join(settings)}"
    download = f"mkdir partial && {apt} update && {apt} download {' '.join(packages)}"
    return unpack(f"debian-arm64-{packages[0]}", download)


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
    for wanted in sys.argv[1:] or [name for name in SPECS if name not in OLD_WHEELS]:
        print(installed(wanted))
        time.sleep(0.1)  # so that a test which waits for the lock gets it
