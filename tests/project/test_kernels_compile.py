"""Machines without a GPU can still compile every kernel, with NVRTC."""

import re
from pathlib import Path

import pytest

import gpu_geoproc
from gpu_geoproc.runtime.kernels.source import CUDA_OPTIONS, kernel_source

PACKAGE = Path(gpu_geoproc.__file__).parent


def compile_to_machine_code(source, architecture):
    from cuda.bindings import nvrtc

    if architecture < 75 and nvrtc.nvrtcVersion()[1] >= 13:
        pytest.skip("NVRTC 13 dropped cards this old; the project's environment has 12")
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    # Optimising would take minutes, and this code is never run.
    own = f"--gpu-architecture=sm_{architecture}", "--Ofast-compile=max"
    options = [option.encode() for option in (*CUDA_OPTIONS, *own)]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    # NVRTC writes into these, so neither may be one of the one-byte strings that Python shares.
    log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1] + 2)
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == 0, log.decode()
    code = bytes(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, code)
    return code


@pytest.mark.parametrize("architecture", [60, 120], ids=["Pascal", "Blackwell"])
@pytest.mark.parametrize(
    "path", sorted(PACKAGE.rglob("*.cu")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_kernels_compile(path, architecture):
    code = compile_to_machine_code(kernel_source(path), architecture)
    names = re.findall(r"^KERNEL (?:ROOM_FOR\(\d\)\s+)?(\w+)", kernel_source(path), re.MULTILINE)
    assert names and all(name.encode() in code for name in names)


def test_a_broken_kernel_is_noticed():
    with pytest.raises(AssertionError, match="undefined"):
        compile_to_machine_code("__global__ void broken() { missing(); }", 120)
