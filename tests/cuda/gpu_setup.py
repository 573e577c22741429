"""The GPU that the tests use, and NVIDIA's own compiler. As a script, it fails without that."""

import ctypes
import functools
import os
import re
import sys
import sysconfig
from pathlib import Path

IS_REAL_GPU = "MIND_REAL_GPU" in os.environ


def stand_in_for(mindc):
    return str(mindc.parent.parent / "tests/libcuda_stand_in.so")


def gpu_environment(mindc, cache):
    """The stand-in, unless MIND_REAL_GPU is set."""
    libraries = [] if IS_REAL_GPU else ["MIND_CUDA_DRIVER", "MIND_NVRTC", "MIND_CUBLASLT"]
    return {"MIND_CUDA_CACHE": str(cache), **dict.fromkeys(libraries, stand_in_for(mindc))}


class Controls(ctypes.Structure):
    """The start of the struct in stand_in.h."""

    _NAMES = """memory_limit calls_until_failure live_bytes live_objects allocations uploaded_bytes
        downloaded_bytes waits waits_for_all last_waiting_stream ordinal compilations
        kernel_launches graph_launches"""
    _fields_ = tuple((name, ctypes.c_int64) for name in _NAMES.split())


def stand_in_controls(mindc):
    function = ctypes.CDLL(stand_in_for(mindc)).stand_in_controls
    function.restype = ctypes.POINTER(Controls)
    return function().contents


@functools.cache
def nvrtc_file():
    """From the toolkit or from NVIDIA's Python package, or None."""
    packaged = Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib/libnvrtc.so.1[2-9]")
    names = [
        f"{folder}libnvrtc.so.{major}"
        for folder in ("", "/usr/local/cuda/lib64/")
        for major in (13, 12)
    ]
    for name in filter(None, [os.environ.get("MIND_NVRTC"), *names, *map(str, packaged)]):
        try:
            ctypes.CDLL(name)
        except OSError:
            continue
        return name
    return None


def compile_for(source, architecture):
    """Compiles what --emit=cuda wrote with the options that it names. Gives the PTX and the log."""
    nvrtc, program = ctypes.CDLL(nvrtc_file()), ctypes.c_void_p()

    def text_of(what):
        size = ctypes.c_size_t()
        assert getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size)) == 0
        text = ctypes.create_string_buffer(size.value)
        assert getattr(nvrtc, f"nvrtcGet{what}")(program, text) == 0
        return text.value.decode()

    options = re.findall(r"--\S+", source.splitlines()[1])
    options += [f"--gpu-architecture={architecture}", "--ptxas-options=-v"]
    words = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    create = nvrtc.nvrtcCreateProgram
    assert create(ctypes.byref(program), source.encode(), b"kernels.cu", 0, None, None) == 0
    try:
        assert nvrtc.nvrtcCompileProgram(program, len(words), words) == 0, text_of("ProgramLog")
        return text_of("PTX"), text_of("ProgramLog")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


if __name__ == "__main__":
    sys.exit(nvrtc_file() is None)
