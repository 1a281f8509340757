"""Builds generated code into shared libraries, which are cached by their content."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .program import Error, execute

# Each is used if the compiler takes it. Without the last, clang fuses a multiplication with an addition.
OPTIONAL_C_FLAGS = ("-march=native", "-fopenmp", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off")


def cache_folder() -> Path:
    if folder := os.environ.get("TIRFLAT_CACHE"):
        return Path(folder).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tirflat"


@functools.cache
def c_compiler(program: str) -> tuple[list[str], str]:
    """The command, and its macros, which tell its version and the processor that it builds for."""
    command = [*shlex.split(program), "-std=c99", "-O3", "-fPIC", "-shared"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.c").write_text("int probe;\n")

        def takes(*flags: str) -> bool:
            return execute(*command, *flags, "-Werror", "probe.c", "-o", "probe.so", folder=folder).returncode == 0

        command += OPTIONAL_C_FLAGS if takes(*OPTIONAL_C_FLAGS) else [*filter(takes, OPTIONAL_C_FLAGS)]
        return command, execute(*command, "-dM", "-E", "probe.c", folder=folder).stdout


@functools.cache
def cuda_compiler(program: str, arch: str) -> tuple[list[str], str]:
    """The command, and its version."""
    words = shlex.split(program)
    target = f"-gencode=arch={arch.replace('sm_', 'compute_')},code={arch}" if arch[-1].isalpha() else f"-arch={arch}"
    return [*words, "-O3", target, "-Xcompiler", "-fPIC", "-shared"], execute(*words, "--version").stdout


def architecture_of(number: int) -> str:
    """Of a CUDA device, as `sm_NN`."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise Error("there is no CUDA driver to ask for the GPU's architecture: give arch='sm_NN'") from None
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    major_attribute, minor_attribute = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*
    if status := (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), number)
        or driver.cuDeviceGetAttribute(ctypes.byref(major), major_attribute, device)
        or driver.cuDeviceGetAttribute(ctypes.byref(minor), minor_attribute, device)
    ):
        raise Error(f"the CUDA driver gave error {status} for the architecture of cuda:{number}: give arch='sm_NN'")
    return f"sm_{major.value}{minor.value}"


def build(code: str, arch: str | None, flags: Sequence[str]) -> Path:
    """The library for C, or for CUDA if there is an `arch`."""
    import tvm_ffi.libinfo

    if arch:
        command, identity = cuda_compiler(os.environ.get("NVCC") or "nvcc", arch)
    else:
        command, identity = c_compiler(os.environ.get("CC") or "cc")
    key = repr((code, command, list(flags), identity, tvm_ffi.__version__))
    library = cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()}.so"
    if library.exists():
        return library

    library.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Builders that race each have a folder, and a rename shows only a whole library.
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        source, built = Path(folder, "kernel.cu" if arch else "kernel.c"), Path(folder, "kernel.so")
        source.write_text(code, encoding="utf-8")
        headers = [f"-I{path}" for path in tvm_ffi.libinfo.include_paths()]
        libraries = [f"-L{Path(tvm_ffi.libinfo.find_libtvm_ffi()).parent}", "-ltvm_ffi", "-lm"]
        done = execute(*command, *headers, str(source), *flags, *libraries, "-o", str(built))
        if done.returncode:
            raise Error(f"{shlex.join([*command, *flags])} failed:\n{done.stdout}{done.stderr}".rstrip())
        with built.open("rb") as file:
            os.fsync(file.fileno())
        built.replace(library)
    return library
