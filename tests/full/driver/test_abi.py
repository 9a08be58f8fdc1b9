"""Our declarations against NVIDIA's own headers."""

import re
import subprocess

import pytest

from harness import ROOT
from outside import installed

DRIVER_HEADERS = [
    "include/vramcap/cuda_abi.h",
    "include/vramcap/nvml_abi.h",
    "tests/simulator/abi.h",
]
RUNTIME_HEADER = "tests/simulator/runtime/runtime_abi.h"
INCLUDES = [f"-I{ROOT / folder}" for folder in ("include", "preload", "tools", "tests")]
# These make the headers declare every version under its own name.
EVERY_VERSION = ["-D__CUDA_API_VERSION_INTERNAL", "-DNVML_NO_UNVERSIONED_FUNC_DEFS"]


def nvidia(name):
    return f"-I{installed(name)}/targets/x86_64-linux/include"


def expressions(header):
    """Every constant, size and offset that the header declares."""
    text = (ROOT / header).read_text()
    found = re.findall(r"^    ([A-Z]\w+) = ", text, re.MULTILINE)
    found += re.findall(r"^#define (CU_\w+) ", text, re.MULTILINE)
    scalars = re.findall(r"^typedef (?:u\w+|int|struct \w+ \*)[\w ]*?(\w+);", text, re.MULTILINE)
    found += [f"sizeof({name})" for name in scalars]
    for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", text, re.DOTALL):
        if header != RUNTIME_HEADER:  # there we declare only the start of each
            found.append(f"sizeof({name})")
        for field in re.findall(r"(\w+)(?:\[\d+\])?;", body):
            if not field.startswith("unused"):
                found += [f"offsetof({name}, {field})", f"sizeof((({name} *)0)->{field})"]
    return found


def evaluate(folder, prelude, wanted, *flags):
    lines = "".join(f'printf("%s %zu\\n", "{item}", (size_t)({item}));\n' for item in wanted)
    source = f"#include <stdio.h>\n#include <stddef.h>\n{prelude}\nint main(void) {{\n{lines}}}\n"
    command = ["cc", "-xc", "-", "-o", folder / "probe", *INCLUDES, *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return subprocess.check_output([folder / "probe"], text=True).splitlines()


@pytest.mark.parametrize("header", DRIVER_HEADERS)
def test_constants_sizes_and_offsets_are_nvidias(tmp_path, header):
    wanted = expressions(header)
    assert len(wanted) > 20
    theirs = "#include <cuda.h>\n#include <nvml.h>"
    assert evaluate(tmp_path, f'#include "{ROOT / header}"', wanted) == evaluate(
        tmp_path, theirs, wanted, nvidia("headers-13"), *EVERY_VERSION
    )


def test_the_stand_in_runtimes_fields_are_nvidias(tmp_path):
    wanted = expressions(RUNTIME_HEADER)
    assert len(wanted) > 40
    theirs = """#include <cuda_runtime_api.h>
        typedef struct cudaDeviceProp cudaDeviceProp;
        typedef struct cudaPointerAttributes cudaPointerAttributes;
        typedef struct cudaFuncAttributes cudaFuncAttributes;"""
    assert evaluate(tmp_path, f'#include "{ROOT / RUNTIME_HEADER}"', wanted) == evaluate(
        tmp_path, theirs, wanted, nvidia("headers-12")
    )


def test_every_signature_is_nvidias(tmp_path):
    source = """
        #include <stdio.h>
        #include <cuda.h>
        #include <nvml.h>
        #define CHECK(result, name, ...) printf("%s %d\\n", #name, \\
            __builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__)));
        #define RULE(text)
        #define HOOK(...) CHECK(CUresult, __VA_ARGS__)
        #define NVML_HOOK(...) CHECK(nvmlReturn_t, __VA_ARGS__)
        #define CALL HOOK
        #define NVML_CALL NVML_HOOK
        int main(void) {
        #include "simulator/all.def"
        }
    """
    flags = [*INCLUDES, nvidia("headers-13"), *EVERY_VERSION, "-Wno-deprecated-declarations"]
    subprocess.run(
        ["cc", "-xc", "-", "-o", tmp_path / "probe", *flags], input=source, text=True, check=True
    )
    rows = subprocess.check_output([tmp_path / "probe"], text=True).splitlines()
    assert len(rows) > 150
    assert [row for row in rows if not row.endswith(" 1")] == []
