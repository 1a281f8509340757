"""Compiles every function of a module, runs it on seeded inputs, and compares its results with the interpreter's.

run_compiled.py MODULE.tir [--arg n=8]... [--nvcc NVCC] [--flag=-fopenmp]... [--tolerance 1e-5]
"""

import argparse
import json
import math
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

Number = int | float
Json = dict[str, Any]

# How the interpreter's files hold the types that NumPy lacks.
FLOAT4 = "float4_e2m1fn"
STORED_AS = {"bfloat16": "float32", "int4": "int8", "uint4": "uint8", "int1": "int8", FLOAT4: "uint8"}
PACKED_BITS = {"int4": 4, "uint4": 4, "int1": 1, FLOAT4: 4}
C_FLAGS = ["-std=c99", "-pedantic", "-O1", "-Wall", "-Wextra", "-Werror", "-fno-sanitize-recover=all"]
SANITIZERS = "-fsanitize=address,undefined,float-cast-overflow"

MAIN = """#include <stdio.h>
#include <stdlib.h>
#include "kernels.h"
static void* load(const char* path, size_t size) {
  void* data = malloc(size);
  FILE* file = fopen(path, "rb");
  if (!file || fread(data, 1, size, file) != size || fclose(file)) abort();
#ifdef __CUDACC__
  void* host = data;
  if (cudaMalloc(&data, size) || cudaMemcpy(data, host, size, cudaMemcpyHostToDevice)) abort();
#endif
  return data;
}
static void save(const char* path, void* data, size_t size) {
#ifdef __CUDACC__
  void* device = data;
  if (cudaMemcpy(data = malloc(size), device, size, cudaMemcpyDeviceToHost)) abort();
#endif
  FILE* file = fopen(path, "wb");
  if (!file || fwrite(data, 1, size, file) != size || fclose(file)) abort();
  free(data);
}
#ifdef __CUDACC__
struct Pointer { void* p; template <class T> operator T*() const { return (T*)p; } };
#define PASS(p) Pointer{p}
#else
#define PASS(p) p
#endif
"""


def random_value(rng: random.Random, dtype: str, plain: bool) -> Number:
    """Small values, and unless `plain` also those at which conversions and arithmetic go wrong."""
    if dtype == "bool":
        return rng.random() < 0.5
    if dtype == FLOAT4:
        return rng.randrange(16)
    if "float" in dtype:
        edges = [0.0, -0.0, 2.0**-24, 2.0**-14, 49152.0, -0.5, 2.5, math.inf, -math.inf]
        if plain:
            return rng.randint(-8, 8) / 4
        return rng.choice(edges) if rng.random() < 0.2 else rng.randint(-127, 127) / 2 ** rng.randint(0, 6)
    bits = int(dtype.lstrip("uint"))
    low, high = (0, 2**bits - 1) if dtype[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    small = rng.randint(max(low, 0 if plain else -7), min(high, 7))
    return small if plain else rng.choice([low, high, small, small, rng.randint(low, high)])


def to_memory(array: np.ndarray, dtype: str) -> bytes:
    if bits := PACKED_BITS.get(dtype):
        word = sum((int(value) % 2**bits) << i * bits for i, value in enumerate(array))
        return word.to_bytes((array.size * bits + 7) // 8, "little")
    return (array.view("uint16")[1::2] if dtype == "bfloat16" else array).tobytes()


def from_memory(raw: bytes, dtype: str, count: int) -> list[Number]:
    if bits := PACKED_BITS.get(dtype):
        word, sign = int.from_bytes(raw, "little"), 8 if dtype == "int4" else 0
        return [((word >> i * bits) % 2**bits ^ sign) - sign for i in range(count)]
    if dtype == "bfloat16":
        return (np.frombuffer(raw, "uint16").astype("uint32") << 16).view("float32").tolist()
    return np.frombuffer(raw, dtype).tolist()


class Check:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder
        self.scalars = dict(arg.split("=") for arg in options.arg)
        self.rng = random.Random(1)
        self.buffers: list[tuple[str, str, int]] = []

    def run(self, *command: str | Path) -> None:
        if subprocess.run(command, cwd=self.folder, check=False).returncode:
            sys.exit(f"failed: {' '.join(map(str, command))}")

    def shape_of(self, param: Json) -> list[int]:
        extents = [*param["shape"], *param["dtype"].split("x")[1:]]
        sizes = {name: int(text) for name, text in self.scalars.items() if text.isdigit()}
        return [eval(str(extent), {"T": argparse.Namespace(int64=int)}, sizes) for extent in extents]

    def interpret(self, function: Json) -> str:
        """Writes the inputs and the interpreter's results, and gives the C that makes the same call."""
        flags, arguments = [], []
        before: list[str] = []
        after: list[str] = []
        for param in function["params"]:
            name, dtype = param["name"], param["dtype"].partition("x")[0]
            if param["kind"] == "scalar":
                flags.append(f"--arg={name}={self.scalars[name]}")
                arguments.append(self.scalars[name])
                continue
            stem, shape = f"{function['name']}.{name}", self.shape_of(param)
            values = [random_value(self.rng, dtype, self.options.plain) for _ in range(math.prod(shape))]
            array = np.array(values, STORED_AS.get(dtype, dtype))
            size = (self.folder / f"{stem}.bin").write_bytes(to_memory(array, dtype))
            np.save(self.folder / f"{stem}.npy", array.reshape(shape))
            flags += [f"--arg={name}={stem}.npy", f"--save={name}={stem}.want.npy"]
            before.append(f'void* p{len(before)} = load("{stem}.bin", {size});')
            arguments.append(f"PASS(p{len(after)})")
            after.append(f'save("{stem}.bin", p{len(after)}, {size});')
            self.buffers.append((stem, dtype, len(values)))
        self.run("tirflat", "run", self.options.module, "--function", function["name"], *flags)
        call = f"if ({function['symbol']}({', '.join(arguments + ['0'] * bool(self.options.nvcc))})) abort();"
        return "{ " + " ".join([*before, call, *after]) + " }\n"

    def differences(self) -> list[str]:
        found = []
        for stem, dtype, count in self.buffers:
            got = from_memory((self.folder / f"{stem}.bin").read_bytes(), dtype, count)
            want = np.load(self.folder / f"{stem}.want.npy").ravel().tolist()
            if dtype == FLOAT4:  # its two zeros are equal
                got, want = ([bits * (bits != 8) for bits in values] for values in (got, want))
            slack = self.options.tolerance if "float" in dtype else 0
            for i, (a, b) in enumerate(zip(got, want, strict=True)):
                if not (a == b or (math.isnan(a) and math.isnan(b)) or abs(a - b) < slack * (1 + abs(b))):
                    found.append(f"{stem}[{i}] is {a}, and the interpreter gives {b}")
                    break
        return found

    def main(self) -> None:
        options = self.options
        source, main = ("kernels.cu", "main.cu") if options.nvcc else ("kernels.c", "main.c")
        self.run("tirflat", options.module, "-o", source, "--header", "kernels.h", "--manifest", "manifest.json")
        functions = json.loads((self.folder / "manifest.json").read_text())["functions"]
        calls = [self.interpret(function) for function in functions if not function["name"].startswith("inner_")]
        (self.folder / main).write_text(MAIN + "int main(void) {\n" + "".join(calls) + "return 0;\n}\n")
        compiler = [options.nvcc, "-arch=sm_80", "-fmad=false"] if options.nvcc else ["cc", *C_FLAGS, SANITIZERS]
        self.run(*compiler, *options.flag, source, main, "-o", "program", *([] if options.nvcc else ["-lm"]))
        self.run("./program")
        if found := self.differences():
            sys.exit("\n".join(found))
        print(f"{len(calls)} functions agree")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Functions named inner_* are only called by others.")
    parser.add_argument("module", type=lambda path: Path(path).resolve())
    parser.add_argument("--arg", action="append", default=[], help="NAME=VALUE for a scalar or a symbolic size")
    parser.add_argument("--nvcc", help="emit CUDA, and build it with this compiler")
    parser.add_argument("--flag", action="append", default=[], help="for the compiler")
    parser.add_argument("--plain", action="store_true", help="only quarters from -2 to 2, and integers from 0 to 7")
    parser.add_argument("--tolerance", type=float, default=0)
    with tempfile.TemporaryDirectory() as scratch:
        Check(parser.parse_args(), Path(scratch)).main()
