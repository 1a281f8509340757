"""Usage: python cpu_peer.py operators|scheduled|product [FILE[:NAME=SIZE]...]...

Times tirflat's C, as `tirflat.load` builds it, beside TVM's LLVM build or NumPy. Everything runs on one thread and is
timed in processor time. Prints a line of JSON for each piece of work: its name, and the seconds of each contender.
"""

import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", TVM_NUM_THREADS="1")
sys.path[0] = str(Path(__file__).resolve().parents[2] / "tools/python")

import numpy as np  # noqa: E402
import tirflat  # noqa: E402
import tvm  # noqa: E402
from tvm import te, topi  # noqa: E402

NATIVE = {"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()}
Times = dict[str, float]


def side_by_side(calls: dict[str, Callable[[], Any]], rounds: int = 7) -> Times:
    def seconds(call: Callable[[], Any], repeats: int) -> float:
        start = time.process_time()
        for _ in range(repeats):
            call()
        return (time.process_time() - start) / repeats

    repeats = {name: max(1, int(0.01 / seconds(call, 1))) for name, call in calls.items()}
    times = [[seconds(call, repeats[name]) for name, call in calls.items()] for _ in range(rounds)]
    return dict(zip(calls, map(statistics.median, zip(*times, strict=True)), strict=True))


def arrays_for(text: str, sizes: dict[str, int]) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder:
        command = [os.environ["TIRFLAT"], "-o", "out.c", "--manifest", "out.json"]
        subprocess.run(command, input=text, text=True, cwd=folder, check=True)
        params = json.loads(Path(folder, "out.json").read_text())["functions"][0]["params"]
    rng = np.random.default_rng(0)
    for param in params:
        if param["kind"] == "buffer":
            shape = [sizes.get(extent, extent) for extent in param["shape"]]
            values = rng.uniform(0.01, 0.2, shape) if "float" in param["dtype"] else rng.integers(0, 200, shape)
            yield values.astype(param["dtype"])


def against_tvm(text: str, sizes: dict[str, int], targets: dict[str, Any], flags: Sequence[str] = ()) -> Times:
    functions = {name: tvm.tirx.build(tvm.script.from_source(text), target).main for name, target in targets.items()}
    kernels = tirflat.load(text, flags=flags)
    functions["tirflat"] = kernels[next(iter(kernels))].build()
    arrays = list(arrays_for(text, sizes))
    ours, theirs = ([tvm.runtime.tensor(array) for array in arrays] for _ in range(2))
    functions["tirflat"](*ours)
    functions["native"](*theirs)
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one.numpy(), other.numpy(), rtol=0.02, atol=1e-3)
    # All get the same tensors, since where pages lie decides what meets in the cache.
    return side_by_side({name: functools.partial(function, *ours) for name, function in functions.items()})


def unscheduled() -> Iterator[tuple[str, Any]]:
    def of(compute: Callable[..., Any], dtype: str, *shapes: tuple[int, ...]) -> Any:
        inputs = [te.placeholder(shape, dtype, f"in{i}") for i, shape in enumerate(shapes)]
        return te.create_prim_func([*inputs, compute(*inputs)])

    nn, half, single = topi.nn, "float16", "float32"
    yield "matmul", of(nn.matmul, single, (256, 256), (256, 256))
    yield "matrix times vector", of(lambda x, w: nn.dense(x, w, out_dtype=single), half, (1, 4096), (512, 4096))
    yield "convolution", of(lambda x, w: nn.conv2d_nhwc(x, w, 1, 1, 1), single, (1, 28, 28, 64), (3, 3, 64, 64))
    depthwise = (2, 144, 56, 56), (144, 1, 3, 3)
    yield "depthwise convolution", of(lambda x, w: nn.depthwise_conv2d_nchw(x, w, 1, 1, 1), single, *depthwise)
    yield "max pool", of(lambda x: nn.pool2d(x, (3, 3), (2, 2), (1, 1), (1, 1, 1, 1), "max"), half, (2, 64, 112, 112))
    yield "RMS norm", of(lambda x, w: nn.rms_norm(x, w, [1]), half, (256, 4096), (4096,))
    yield "layer norm", of(lambda x, g, b: nn.layer_norm(x, g, b, [1]), single, (1024, 768), (768,), (768,))
    yield "softmax", of(nn.softmax, single, (4096, 197))
    yield "column sums", of(lambda x: topi.sum(x, 0), single, (1024, 1024))
    yield "argmax", of(lambda x: topi.argmax(x, 1), single, (8, 128256))
    yield "gated activation", of(lambda x, y: x * topi.sigmoid(x) * y, half, (64, 14336), (64, 14336))
    yield "transposition", of(topi.transpose, single, (1024, 1024))


def operators() -> Iterator[tuple[str, Times]]:
    """Those of the files, or else our own."""
    targets = {"default": "llvm", "native": NATIVE}
    for name, function in [] if sys.argv[2:] else unscheduled():
        yield name, against_tvm(function.script(), {}, targets)
    for job in sys.argv[2:]:
        path, *given = job.split(":")
        sizes = {name: int(size) for name, size in (one.split("=") for one in given)}
        yield Path(path).stem, against_tvm(Path(path).read_text(), sizes, targets)


def tiled_matmul() -> Any:
    a, b = te.placeholder((512, 512), name="A"), te.placeholder((512, 512), name="B")
    schedule = tvm.s_tir.Schedule(te.create_prim_func([a, b, topi.nn.matmul(a, b)]))
    (block,) = schedule.get_child_blocks(schedule.get_sblock("root"))
    i, j, k = schedule.get_loops(block)
    (rows, row), (columns, column) = schedule.split(i, [None, 4]), schedule.split(j, [None, 16])
    schedule.reorder(columns, rows, k, row, column)
    copy = schedule.cache_write(block, 0, "local")
    schedule.reverse_compute_at(copy, rows)
    schedule.vectorize(schedule.get_loops(copy)[-1])
    schedule.parallel(columns)
    schedule.unroll(row)
    schedule.vectorize(column)
    schedule.decompose_reduction(block, k)
    return schedule.mod


def in_vectors(inputs: list[Any], output: Any) -> Any:
    """Threads take the first axis, and vectors of 8 the last one that is no reduction."""
    schedule = tvm.s_tir.Schedule(te.create_prim_func([*inputs, output]))
    (block,) = schedule.get_child_blocks(schedule.get_sblock("root"))
    loops = schedule.get_loops(block)
    terms = loops[len(output.shape) :]
    outer, lanes = schedule.split(loops[len(output.shape) - 1], [None, 8])
    schedule.reorder(outer, *terms, lanes)
    schedule.parallel(schedule.get_loops(block)[0])
    schedule.vectorize(lanes)
    if terms:
        schedule.decompose_reduction(block, terms[0])
    return schedule.mod


def scheduled() -> Iterator[tuple[str, Times]]:
    modules = {"matmul": tiled_matmul()}
    for dtype in ("float32", "float16"):
        x, bias = te.placeholder((256, 1024), dtype, "X"), te.placeholder((1024,), dtype, "Bias")
        relu = te.compute(x.shape, lambda i, j: te.max(x[i, j] + bias[j], tvm.tirx.const(0, dtype)))  # noqa: B023
        modules[f"{dtype} bias and ReLU"] = in_vectors([x, bias], relu)
    x, w = te.placeholder((32, 58, 58), name="X"), te.placeholder((32, 3, 3), name="W")
    r, s = te.reduce_axis((0, 3), "r"), te.reduce_axis((0, 3), "s")
    window = te.compute((32, 56, 56), lambda c, i, j: te.sum(x[c, i + r, j + s] * w[c, r, s], axis=[r, s]))
    modules["depthwise convolution"] = in_vectors([x, w], window)
    for name, module in modules.items():
        # TVM always fuses a multiplication with an addition, so the C compiler may too.
        yield name, against_tvm(module.script(), {}, {"native": NATIVE}, ["-ffp-contract=fast"])


def product() -> Iterator[tuple[str, Times]]:
    x, y = te.placeholder((1024, 1024), name="A"), te.placeholder((1024, 1024), name="B")
    ours = tirflat.load(te.create_prim_func([x, y, topi.nn.matmul(x, y)])).main.build()
    a, b, c = np.random.default_rng(0).random((3, 1024, 1024), np.float32)
    yield "product", side_by_side({"numpy": lambda: np.matmul(a, b, out=c), "tirflat": lambda: ours(a, b, c)})
    np.testing.assert_allclose(c, a @ b, rtol=1e-4)


if __name__ == "__main__":
    for work, times in {"operators": operators, "scheduled": scheduled, "product": product}[sys.argv[1]]():
        print(json.dumps({"name": work, **times}), flush=True)
