"""The line of progress. The work here lasts until a test ends it, so no test depends on the machine's speed."""

import os
import subprocess
from typing import Any

from harness import TIRFLAT, InFolder
from terminal import Terminal

# Statements that are skipped cost steps but no time.
SKIPPED = "            A[0, 1] = 1\n" * 200
ENDLESS = f"""@T.prim_func
def spin(A: T.Buffer((2, 2), "int32")):
    A[0, 0] = 0
    while A[0, 0] < 1:
        A[1, 1] = 7
        if A[0, 0] < 0:
{SKIPPED}"""
MATMUL = """@T.prim_func
def product(A: T.Buffer((64, 64), "float16"), C: T.Buffer((64, 64), "float32")):
    for i, j, k in T.grid(64, 64, 64):
        C[i, j] = C[i, j] + T.Cast("float32", A[i, k]) * T.Cast("float32", A[j, k])
"""
NO_LIMIT = ("--max-steps", str(10**15))
GATE = "until test -e open; do sleep 0.05; done"
WIPE = "\r\x1b[K"


class ProgressTest(InFolder):
    def setUp(self) -> None:
        super().setUp()
        self.write("a.tir", ENDLESS)
        self.write("matmul.tir", MATMUL)

    def start(self, *args: str, **options: Any) -> Terminal:
        return self.enterContext(Terminal(TIRFLAT, *args, cwd=self.folder, **options))

    def test_each_command_says_what_it_is_doing(self) -> None:
        self.write("dumps/1.tir", ENDLESS)
        self.write("dumps/2\x1b[31m.tir", ENDLESS.replace("7", "8"))
        self.write("nvcc", "#!/bin/sh\nsleep 1000\n").chmod(0o755)
        cases = {
            ("run", "a.tir", *NO_LIMIT): r"running spin: \d+ million steps",
            ("diff", "--run", "dumps", *NO_LIMIT): r"comparing: 2 of 2, dumps/2\?\[31m.tir; running spin",
            ("diff", "--prove", "dumps", *NO_LIMIT): "comparing: 2 of 2, .*; proving spin",
            ("a.tir", "-p", "flatten", "--check-passes", *NO_LIMIT): "compiling: 1 of 1, spin; checking the pass ",
            ("tune", "matmul.tir", "--nvcc", "./nvcc"): "tuning: building and timing ",
        }
        for terminal, pattern in [(self.start(*args), pattern) for args, pattern in cases.items()]:
            self.assertGreaterEqual(int(terminal.wait_for(r"\[(\d+) s\] " + pattern)[1]), 2)
            terminal.process.terminate()

    def test_it_is_wiped_before_other_text_and_shows_on_a_terminal_alone(self) -> None:
        args = ("reduce", "matmul.tir", "--test", f"{GATE}; grep -q def")
        log = self.enterContext(open(self.folder / "log", "w"))
        silent = [self.start(*args, stderr=log), self.start(*args, env={"TERM": "dumb"})]
        terminal = self.start(*args)
        terminal.wait_for(r"\[([3-9]|\d\d+) s\] reducing: testing the input")
        self.write("open", "")
        for one in (terminal, *silent):
            self.assertEqual(one.wait(), 0)
        self.assertIn("def product", terminal.shown.rpartition(WIPE)[2])
        self.assertNotIn("reducing", terminal.shown.rpartition(WIPE)[2])
        self.assertEqual([one.shown for one in silent], [terminal.shown.rpartition(WIPE)[2]] * 2)
        self.assertEqual(os.path.getsize(log.name), 0)

    def test_a_short_run_shows_nothing(self) -> None:
        terminal = self.start("a.tir", stdout=subprocess.DEVNULL)
        self.assertEqual((terminal.wait(), terminal.shown), (0, ""))
