"""What a Unix user expects of files, pipes, signals and limits."""

import os
import resource
import shutil
import signal
import subprocess
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import SANITIZED, TIRFLAT, InFolder

NOBODY = 65534
MB = 1 << 20


def module(functions: int) -> str:
    body = '(A: T.Buffer((4, 8), "int32")):\n        for i, j in T.grid(4, 8):\n            A[i, j] = j\n'
    return "@I.ir_module\nclass Module:\n" + "".join(f"    @T.prim_func\n    def f{i}{body}" for i in range(functions))


def limit(kind: int, most: int) -> Callable[[], None]:
    return lambda: resource.setrlimit(kind, (most, most))


class ProcessTest(InFolder):
    def setUp(self) -> None:
        super().setUp()
        self.input = self.write("in.tir", module(20))
        self.output = self.write("out.tir", "old")
        self.printed = self.call(TIRFLAT, "in.tir").stdout

    def assert_untouched(self, *others: str) -> None:
        self.assertEqual(self.output.read_text(), "old")
        self.assertEqual({path.name for path in self.folder.iterdir()}, {"in.tir", "out.tir", *others})

    def call_unprivileged(self, *args: str, status: int) -> subprocess.CompletedProcess[str]:
        """Modes do not bind root, so root runs a copy of the program as another user."""
        if os.geteuid() != 0:
            return self.call(TIRFLAT, *args, status=status)
        self.folder.chmod(0o755)
        return self.call(shutil.copy(TIRFLAT, self.folder), *args, status=status, user=NOBODY)

    def start(self, *args: str, **options: Any) -> subprocess.Popen[str]:
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return self.enterContext(subprocess.Popen([TIRFLAT, *args], cwd=self.folder, text=True, **pipes, **options))

    def start_reading(self, *args: str) -> subprocess.Popen[str]:
        """Returns once the program has read more than a pipe holds, and is waiting for the rest."""
        process = self.start(*args, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        assert process.stdin
        process.stdin.write("\n" * (2 * MB))
        process.stdin.flush()
        return process

    def test_refused_input_leaves_the_output(self) -> None:
        self.write("in.tir", "@T.prim_func\ndef f(:\n")
        self.assertRegex(self.call(TIRFLAT, "in.tir", "-o", "out.tir", status=1).stderr, r"^in.tir:\d+:\d+: error: ")
        self.assert_untouched()

    def test_unreadable_input(self) -> None:
        self.assertIn("cannot read 'no.tir': No such file", self.call(TIRFLAT, "no.tir", status=1).stderr)
        self.assertIn("Is a directory", self.call(TIRFLAT, ".", status=1).stderr)

    def test_input_past_the_limit(self) -> None:
        os.truncate(self.input, 1025 * MB)
        self.assertIn("larger than the limit of 1024 MB", self.call(TIRFLAT, "in.tir", status=1).stderr)

    def test_output_keeps_its_mode(self) -> None:
        self.output.chmod(0o640)
        self.call(TIRFLAT, "in.tir", "-o", "out.tir")
        self.assertEqual((self.output.read_text(), self.output.stat().st_mode & 0o777), (self.printed, 0o640))

    def test_tir_may_replace_its_input(self) -> None:
        self.call(TIRFLAT, "in.tir", "-o", "in.tir")
        self.assertEqual(self.input.read_text(), self.printed)

    def test_nothing_else_may_replace_an_input_or_output(self) -> None:
        for args in (["-o", "./in.tir"], ["--manifest", "in.tir"], ["-o", "new.c", "--header", "./new.c"]):
            self.assertIn("name the same file", self.call(TIRFLAT, "in.tir", "--emit=c", *args, status=2).stderr)
        self.assertEqual(self.input.read_text(), module(20))
        self.assert_untouched()

    def test_output_goes_through_a_symbolic_link(self) -> None:
        for target in ("out.tir", "absent.tir"):
            link = self.folder / f"to-{target}"
            link.symlink_to(target)
            self.call(TIRFLAT, "in.tir", "-o", link)
            self.assertTrue(link.is_symlink())
            self.assertEqual((self.folder / target).read_text(), self.printed)

    def test_output_keeps_a_hard_link(self) -> None:
        os.link(self.output, self.folder / "twin")
        self.call(TIRFLAT, "in.tir", "-o", "twin", status=1, preexec_fn=limit(resource.RLIMIT_FSIZE, 100))
        self.assert_untouched("twin")
        self.call(TIRFLAT, "in.tir", "-o", "twin")
        self.assertEqual(self.output.read_text(), self.printed)

    def test_devices_are_written_and_not_replaced(self) -> None:
        self.assertEqual(self.call(TIRFLAT, "in.tir", "-o", "/dev/null").stdout, "")
        self.assertTrue(Path("/dev/null").is_char_device())
        with self.output.open("a") as log:
            self.call(TIRFLAT, "in.tir", "-o", "/dev/stdout", stdout=log)
        self.assertEqual(self.output.read_text(), "old" + self.printed)

    def test_a_write_that_fails_half_way_leaves_the_output(self) -> None:
        done = self.call(TIRFLAT, "in.tir", "-o", "out.tir", status=1, preexec_fn=limit(resource.RLIMIT_FSIZE, 100))
        self.assertIn("cannot write 'out.tir': File too large", done.stderr)
        self.assert_untouched()

    @unittest.skipUnless(Path("/dev/full").exists(), "needs /dev/full")
    def test_full_disk(self) -> None:
        self.assertIn("No space left", self.call(TIRFLAT, "in.tir", "-o", "/dev/full", status=1).stderr)
        with open("/dev/full", "w") as full:
            self.assertIn("cannot write standard output", self.call(TIRFLAT, "in.tir", status=1, stdout=full).stderr)

    def test_outputs_appear_together_or_not_at_all(self) -> None:
        done = self.call(TIRFLAT, "in.tir", "--emit=c", "-o", "out.tir", "--manifest", "absent/m.json", status=1)
        self.assertIn("cannot write 'absent/m.json': No such file", done.stderr)
        self.assert_untouched()

    def test_unwritable_folder(self) -> None:
        existing = self.write("locked/old.tir", "old" * MB)
        existing.chmod(0o666)
        existing.parent.chmod(0o555)
        self.assertIn("Permission denied", self.call_unprivileged("in.tir", "-o", "locked/new.tir", status=1).stderr)
        self.call_unprivileged("in.tir", "-o", "locked/old.tir", status=0)
        self.assertEqual(existing.read_text(), self.printed)

    def test_read_only_file_is_not_replaced(self) -> None:
        existing = self.write("open/old.tir", "old")
        existing.chmod(0o444)
        existing.parent.chmod(0o777)
        self.assertIn("Permission denied", self.call_unprivileged("in.tir", "-o", "open/old.tir", status=1).stderr)
        self.assertEqual(existing.read_text(), "old")

    def test_closed_pipe_ends_it_quietly(self) -> None:
        process = self.start()
        assert process.stdout
        process.stdout.close()
        self.assertEqual(process.communicate(module(20))[1], "")
        self.assertEqual(process.returncode, -signal.SIGPIPE)

    def test_interrupt_leaves_the_output(self) -> None:
        process = self.start_reading("-o", "out.tir")
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(), -signal.SIGINT)
        self.assert_untouched()

    def test_crash_gives_the_command_that_reproduces_it(self) -> None:
        process = self.start_reading("-o", "out.tir", "-p", "flatten, lower")
        process.send_signal(signal.SIGABRT)
        self.assertEqual(process.wait(), 70)
        self.assertIn("to reproduce it: tirflat -o out.tir -p 'flatten, lower'\n", process.communicate()[1])
        self.assert_untouched()

    @unittest.skipIf(SANITIZED, "the sanitizers need more address space")
    def test_many_threads_fit_in_two_gigabytes(self) -> None:
        self.write("in.tir", module(5000))
        limited = self.call(TIRFLAT, "in.tir", "-j", "64", preexec_fn=limit(resource.RLIMIT_AS, 2048 * MB))
        self.assertEqual(limited.stdout.count("def "), 5000)

    @unittest.skipIf(SANITIZED, "the sanitizers need more address space")
    def test_out_of_memory_is_a_clear_error(self) -> None:
        os.truncate(self.input, 1000 * MB)
        done = self.call(TIRFLAT, "in.tir", "-o", "out.tir", status=1, preexec_fn=limit(resource.RLIMIT_AS, 512 * MB))
        self.assertIn("error: out of memory", done.stderr)
        self.assert_untouched()
