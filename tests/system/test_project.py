"""Keeps the lit suite and the scripts in step with the program."""

import glob
import re
import shutil
import sys

from harness import ROOT, TIRFLAT, InFolder

STALE_TEST = """# RUN: tirflat %s -p flatten | FileCheck %s
# CHECK: stale
@T.prim_func
def clear(A: T.Buffer((4, 8), "int32")):
    T.func_attr({"nested": [[1], [2]]})
    for i, j in T.grid(4, 8):
        A[i, j] = 0
"""


class ProjectTest(InFolder):
    def missing(self, spellings: list[list[str]], text: str) -> list[str]:
        words = set(re.findall(r"[\w-]+", text))
        return sorted({names[-1] for names in spellings if words.isdisjoint(names)})

    def run_lines(self) -> str:
        text = "".join(path.read_text() for path in (ROOT / "tests/lit").rglob("*.t*") if "Inputs" not in path.parts)
        return "\n".join(re.findall(r"RUN:(.*)", text))

    def test_the_lit_suite_uses_every_flag(self) -> None:
        self.assertEqual(self.missing(self.flags(), self.run_lines()), [])

    def test_the_lit_suite_runs_every_pass(self) -> None:
        passes = re.findall(r"^\S+", self.call(TIRFLAT, "--list-passes").stdout, re.MULTILINE)
        self.assertIn("flatten", passes)
        pipelines = " ".join(re.findall(r" -p +('[^']*'|\S+)", self.run_lines()))
        self.assertEqual(self.missing([[name] for name in passes], pipelines), [])

    def test_folders_use_only_what_they_may(self) -> None:
        self.call(sys.executable, ROOT / "scripts/check-includes")

    def test_a_forbidden_include_is_found(self) -> None:
        self.write("lib/interp/a.cpp", '#include "tirflat/ir/expr.h"\n#include "tirflat/arith/analyzer.h"\n')
        self.write("lib/passes/b.cpp", '#include "script/lexer.h"\n#include <nlohmann/json.hpp>\n')
        self.write("lib/passes/gpu/c.cpp", '#include "passes/utils/stages.h"\n#include "passes/wmma/plan.h"\n')
        self.assertEqual(
            self.call(sys.executable, ROOT / "scripts/check-includes", self.folder, status=1).stderr.splitlines(),
            [
                "lib/interp/a.cpp:2: error: interp may not use arith",
                "lib/passes/b.cpp:1: error: script/lexer.h is private to lib/script",
                "lib/passes/b.cpp:2: error: only lib/driver/json.cpp and lib/lsp/server.cpp may use nlohmann",
                "lib/passes/gpu/c.cpp:2: error: passes/gpu may not use passes/wmma; "
                "move what they share to passes/utils",
            ],
        )

    def test_written_check_lines_pass_and_notice_a_change(self) -> None:
        test = self.write("clear.tir", STALE_TEST)
        self.call(sys.executable, ROOT / "scripts/update-checks", test)
        written = test.read_text()
        self.assertNotIn("stale", written)
        self.assertRegex(written, r"# CHECK-NEXT: +A_?\w*\[i \* 8 \+ j\] = 0\n")
        self.call(sys.executable, ROOT / "scripts/update-checks", test)
        self.assertEqual(test.read_text(), written)

        filecheck = shutil.which("FileCheck") or max(glob.glob("/usr/lib/llvm-*/bin/FileCheck"))
        output = self.call(TIRFLAT, test, "-p", "flatten").stdout
        self.call(filecheck, test, input=output)
        self.call(filecheck, test, input=output.replace("* 8", "* 4"), status=1)
