"""The Python module, and through it the entry points of `--abi tvm-ffi`."""

import importlib.util
import os
import shutil
import sys
import tempfile
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
from harness import BUILD, ROOT, SANITIZED, TIRFLAT, InFolder

# scripts/test installs apache-tvm-ffi in the second.
sys.path[:0] = [str(ROOT / "tools/python"), str(BUILD / "python-packages")]
os.environ["TIRFLAT"] = str(TIRFLAT)

import tirflat  # noqa: E402
from tirflat.checking import Recorder  # noqa: E402

KERNELS = Path(__file__).with_name("kernels.tir")
STRICT = ["-Wall", "-Wextra", "-Werror"]
needs_ffi = unittest.skipUnless(importlib.util.find_spec("tvm_ffi"), "needs apache-tvm-ffi")


def filling(value: str) -> str:
    return f'@T.prim_func\ndef fill(A: T.Buffer((4,), "int32")):\n    for i in range(4):\n        A[i] = {value}\n'


@needs_ffi
class CallTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        cache = cls.enterClassContext(tempfile.TemporaryDirectory())
        cls.enterClassContext(mock.patch.dict(os.environ, TIRFLAT_CACHE=cache))
        cls.kernels = tirflat.load(KERNELS, flags=[*STRICT, "-O1"])

    def setUp(self) -> None:
        self.x = np.arange(12, dtype="float32").reshape(3, 4)
        self.w = np.array([1, 10, 100, 1000], "float32")
        self.y = np.zeros_like(self.x)

    def refuses(self, kind: type[Exception], message: str, kernel: Callable[..., Any], *arguments: Any) -> None:
        with self.assertRaises(kind) as caught:
            kernel(*arguments)
        self.assertIn(message, str(caught.exception))

    def test_sizes_come_from_shapes(self) -> None:
        self.kernels.scale_rows(self.x, self.w, self.y)
        np.testing.assert_array_equal(self.y, self.x * self.w)
        self.kernels.scale_rows(self.x[:0], self.w, self.y[:0])
        self.assertEqual(self.kernels.odd_length(np.zeros(7, "uint8")), 3)
        self.refuses(ValueError, "extent 7 (n * 2 + 1)", self.kernels.odd_length, np.zeros(8, "uint8"))

    def test_a_size_that_no_shape_gives_is_an_argument(self) -> None:
        self.assertEqual(self.kernels.square(np.zeros(9, "uint8"), 3), 3)
        self.refuses(ValueError, "'X' must have extent 4", self.kernels.square, np.zeros(9, "uint8"), 2)

    def test_each_wrong_argument_is_named(self) -> None:
        x, w, y, kernel = self.x, self.w, self.y, self.kernels.scale_rows
        self.refuses(TypeError, "scale_rows(X, W, Y) takes 3 arguments, but got 2", kernel, x, w)
        self.refuses(TypeError, "scale_rows takes its arguments by position, but 'Y'", lambda: kernel(x, w, Y=y))
        self.refuses(TypeError, "'W' must be a tensor", kernel, x, 2.0, y)
        self.refuses(TypeError, "'W' must have type float32, but has float64", kernel, x, w.astype("float64"), y)
        self.refuses(TypeError, "'W' must have type float32, but has complex64", kernel, x, w.astype("complex64"), y)
        self.refuses(TypeError, "'W' cannot be passed through DLPack", kernel, x, w.astype(">f4"), y)
        self.refuses(ValueError, "'W' must have rank 1, but has 2", kernel, x, x, y)
        self.refuses(ValueError, "'Y' must have extent 3 (n) along axis 0, but has 2", kernel, x, w, y[:2])
        self.refuses(ValueError, "'X' must be contiguous: axis 1 has stride 3", kernel, np.asfortranarray(x), w, y)
        self.refuses(ValueError, "'W' must be aligned to 4 bytes", kernel, x, np.zeros(17, "uint8")[1:].view("f4"), y)
        self.refuses(ValueError, "'Y' must not overlap 'X'", kernel, x[:2], w, x[1:])
        huge = np.lib.stride_tricks.as_strided(x, (2**31, 4), (0, 4))
        self.refuses(ValueError, "n, from axis 0 of 'X', must be from", kernel, huge, w, y)
        self.assertFalse(y.any())

    def test_a_read_only_array_is_only_an_input(self) -> None:
        self.w.flags.writeable = self.x.flags.writeable = False
        self.refuses(
            ValueError, "'Y' is written, but the array is read-only", self.kernels.scale_rows, self.y, self.y[0], self.x
        )
        if np.lib.NumpyVersion(np.__version__) >= "2.1.0":
            self.kernels.scale_rows(self.x, self.w, self.y)
            np.testing.assert_array_equal(self.y, self.x * self.w)

    def test_strides_and_offsets(self) -> None:
        whole = np.arange(60, dtype="int32").reshape(6, 10)
        for view in (whole[1:5, 2:5], whole[::-2, 8:2:-2], whole.T[:4, :3]):
            out = np.zeros(view.shape, "int32")
            self.kernels.gather_view(view, out)
            np.testing.assert_array_equal(out, view)
        self.kernels.unit_stride(whole[1:3, 4:7])
        self.assertEqual(whole[1:3, 3:8].tolist(), [[13, 0, 1, 2, 17], [23, 3, 4, 5, 27]])
        self.refuses(ValueError, "stride 1 along axis 1, but has 2", self.kernels.unit_stride, whole[:2, :6:2])

    def test_arguments_that_overlap_get_the_loops_of_the_source(self) -> None:
        cells = np.zeros(70001, "float32")
        self.kernels.increment(cells[:-1], cells[1:])
        np.testing.assert_array_equal(cells, np.arange(70001))
        out = np.zeros(70000, "float32")
        self.kernels.increment(cells[1:], out)
        np.testing.assert_array_equal(out, np.arange(70000) + 2)

    def test_scalars_and_results(self) -> None:
        self.assertEqual(self.kernels.mix(-3, 0.1, True), np.float16(0.1) * np.float16(-3))
        self.assertEqual(self.kernels.mix(5, 2, False), 2)
        self.refuses(ValueError, "'small' must be from -128 to 127, but is 128", self.kernels.mix, 128, 1.0, True)
        self.refuses(TypeError, "'small' must be an integer", self.kernels.mix, 1.5, 1.0, True)
        self.refuses(TypeError, "'half' must be a number", self.kernels.mix, 1, "one", True)
        self.refuses(ValueError, "mix: small must not be 0", self.kernels.mix, 0, 1.0, True)

    def test_a_bare_pointer_takes_a_tensor(self) -> None:
        cell = np.zeros(1, "int32")
        self.kernels.poke(cell, 7)
        self.assertEqual(cell[0], 7)
        self.refuses(ValueError, "poke: an assertion failed", self.kernels.poke, cell, 8)
        self.refuses(TypeError, "must have type int32", self.kernels.poke, self.w, 8)

    def test_a_refusal_has_its_place(self) -> None:
        self.refuses(tirflat.Error, f"{KERNELS}:52:", self.kernels.threads, np.zeros(32, "float32"))
        self.refuses(tirflat.Error, "<text>:4:16: error:", tirflat.load, filling("unknown"))
        self.refuses(AttributeError, "did you mean 'square'?", getattr, self.kernels, "sqare")

    @unittest.skipIf(SANITIZED or not shutil.which("nvcc"), "needs nvcc, and is tested in the plain build")
    def test_a_cuda_kernel_builds_and_wants_cuda_tensors(self) -> None:
        kernel = tirflat.load(KERNELS, arch="sm_80").scale_rows.build("cuda")
        self.refuses(ValueError, "'X' must be on a CUDA device", kernel, self.x, self.w, self.y)


@needs_ffi
class CacheTest(InFolder):
    def test_builders_that_race_leave_one_library_for_each_content(self) -> None:
        def fill(value: str) -> list[int]:
            out = np.zeros(4, "int32")
            tirflat.load(filling(value)).fill(out)
            return out.tolist()

        with mock.patch.dict(os.environ, TIRFLAT_CACHE=str(self.folder)):
            with ThreadPoolExecutor(4) as pool:
                self.assertEqual(list(pool.map(fill, ["i", "i", "i", "7"])), [[0, 1, 2, 3]] * 3 + [[7] * 4])
            libraries = {path: path.stat().st_ino for path in self.folder.iterdir()}
            self.assertEqual(len(libraries), 2)
            self.assertEqual(fill("i  # another text, the same code"), [0, 1, 2, 3])
            self.assertEqual({path: path.stat().st_ino for path in self.folder.iterdir()}, libraries)


class PrimFunc(str):
    """With `Module`, what the instrument uses of TVM."""


class Module:
    def __init__(self, functions: dict[str, PrimFunc]) -> None:
        self.functions = functions

    def script(self) -> str:
        return "".join(self.functions.values())


class InstrumentTest(InFolder):
    def setUp(self) -> None:
        super().setUp()
        self.enterContext(mock.patch.object(tempfile, "tempdir", str(self.folder)))

    def check(self, *builds: list[str]) -> None:
        """In each build, one outer pass holds passes that take a function through these values."""
        recorder = Recorder([])
        recorder.enter_pass_ctx()
        for values in builds:
            modules = [Module({"fill": PrimFunc(filling(value))}) for value in values]
            recorder.run_before_pass(modules[0], SimpleNamespace(name="sequential"))
            for number in range(1, len(modules)):
                recorder.run_before_pass(modules[number - 1], SimpleNamespace(name=f"Step{number}"))
                recorder.run_after_pass(modules[number], SimpleNamespace(name=f"Step{number}"))
            recorder.run_after_pass(modules[-1], SimpleNamespace(name="sequential"))
        recorder.exit_pass_ctx()

    def test_two_right_builds_pass_and_leave_nothing(self) -> None:
        self.check(["i * 2", "i + i", "i << 1"], ["i", "i + 0"])
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_the_first_wrong_pass_is_named(self) -> None:
        with self.assertRaisesRegex(tirflat.Error, "the pass Step2 changed a result"):
            self.check(["i", "i + 0"], ["i * 2", "i + i", "i * i", "0"])

    def test_what_cannot_be_run_is_a_warning(self) -> None:
        with self.assertWarnsRegex(UserWarning, "could not check every pass"):
            self.check(["i", 'T.call_extern("int32", "elsewhere", i)'])

    @unittest.skipUnless(importlib.util.find_spec("tvm"), "needs apache-tvm")
    def test_in_a_build_of_tvm(self) -> None:
        import tvm
        from tvm import te, topi

        def sum_of(scale: float) -> Any:
            x = te.placeholder((4, 6), name="x")
            return te.create_prim_func([x, topi.sum(x * scale, axis=1)])

        with tvm.transform.PassContext(instruments=[tirflat.instrument()]):
            tvm.tirx.build(sum_of(2), "c")
        wrong = tvm.transform.module_pass(lambda *_: tvm.IRModule({"main": sum_of(3)}), opt_level=0, name="Wrong")
        with self.assertRaisesRegex(tirflat.Error, "the pass Wrong changed a result"):
            with tvm.transform.PassContext(instruments=[tirflat.instrument()]):
                tvm.tirx.build(wrong(tvm.IRModule({"main": sum_of(2)})), "c")
