"""Builds projects against the installed package, outside the checkout."""

import shutil
import unittest

from harness import BUILD, ROOT, SANITIZED, InFolder

CUDA_PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(example LANGUAGES CXX CUDA)
find_package(tirflat 0.1 REQUIRED)
tirflat_add_kernels(kernels SOURCES matmul.tir ARCH sm_90 OPTIONS --symbol-prefix ours)
add_executable(example main.cpp)
target_link_libraries(example PRIVATE kernels)
"""
CUDA_MAIN = """
#include "matmul.h"
int main(int argc, char**) { return argc > 1 ? ours_matmul(nullptr, nullptr, nullptr, nullptr) : 0; }
"""


@unittest.skipIf(SANITIZED, "the package is tested in the plain build")
class PackageTest(InFolder):
    def build(self) -> None:
        self.call("cmake", "--install", BUILD, "--prefix", self.folder / "prefix")
        self.call("cmake", "-S", "example", "-B", "build", f"-DCMAKE_PREFIX_PATH={self.folder / 'prefix'}")
        self.call("cmake", "--build", "build")

    def test_the_example_calls_its_kernel_and_follows_a_change(self) -> None:
        shutil.copytree(ROOT / "docs/example", self.folder / "example")
        self.build()
        self.assertEqual(self.call("build/example").stdout, "321 654\n")

        kernel = self.folder / "example/matvec.tir"
        kernel.write_text(kernel.read_text().replace("T.float32(0)", "T.float32(1000)"))
        self.call("cmake", "--build", "build")
        self.assertEqual(self.call("build/example").stdout, "1321 1654\n")

    @unittest.skipUnless(shutil.which("nvcc"), "needs nvcc")
    def test_a_cuda_project_links_a_kernel(self) -> None:
        self.write("example/CMakeLists.txt", CUDA_PROJECT)
        self.write("example/main.cpp", CUDA_MAIN)
        shutil.copy(ROOT / "testdata/samples/matmul.tir", self.folder / "example")
        self.build()
        self.assertIn(b"-arch sm_90", (self.folder / "build/example").read_bytes())

    def test_the_archive_compiles_a_kernel_in_an_empty_folder(self) -> None:
        self.call("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", self.folder)
        (archive,) = self.folder.glob("tirflat-*.tar.gz")
        self.call("tar", "xf", archive)
        (program,) = self.folder.glob("tirflat-*/bin/tirflat")
        self.call(program, ROOT / "testdata/samples/matmul.tir", "-o", "matmul.cu", env={})
        self.assertIn("mma", (self.folder / "matmul.cu").read_text())
