"""`tirflat reduce` as a process: the shell, time limits, signals and temporary files."""

import os
import re
import select
import signal
import subprocess

from harness import TIRFLAT, InFolder

PROGRAM = """@T.prim_func
def pair(A: T.Buffer((2,), "int32")):
    A[0] = 41
    A[1] = 42
"""

# With no barrier, the threads race on `tile`.
RACE = """@T.prim_func
def swap(A: T.Buffer((2,), "int32"), B: T.Buffer((2,), "int32")):
    for t in T.thread_binding(2, thread="threadIdx.x"):
        tile = T.decl_buffer((2, 1), "int32", scope="shared")
        tile[t, 0] = A[t]
        A[t] = tile[1 - t, 0]
    B[0] = 5
"""


class ReduceTest(InFolder):
    def setUp(self) -> None:
        super().setUp()
        self.write("in.tir", PROGRAM)
        self.scratch = self.folder / "a 'scratch' $(folder)"
        self.scratch.mkdir()
        path = f"{TIRFLAT.parent}{os.pathsep}{os.environ['PATH']}"
        self.env = {**os.environ, "TMPDIR": str(self.scratch), "PATH": path}

    def tearDown(self) -> None:
        self.assertEqual(list(self.scratch.iterdir()), [])

    def reduce(self, *args: str, status: int = 0) -> subprocess.CompletedProcess[str]:
        return self.call(TIRFLAT, "reduce", *args, status=status, env=self.env)

    def watch_pipe(self) -> int:
        """A named pipe that a test can hold open. It reads as ended once all that held it are gone."""
        os.mkfifo(self.folder / "pipe")
        descriptor = os.open(self.folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, descriptor)
        return descriptor

    def read(self, descriptor: int) -> bytes:
        self.assertTrue(select.select([descriptor], [], [], 60)[0])
        return os.read(descriptor, 100)

    def test_the_shell_does_not_read_the_path(self) -> None:
        name = 'it\'s "$(touch made)"; *.tir'
        self.write(name, PROGRAM)
        self.assertNotIn("41", self.reduce(name, "--test", "grep -q 42\n").stdout)
        self.assertFalse((self.folder / "made").exists())

    def test_a_test_that_fails_on_the_input_leaves_the_output(self) -> None:
        output = self.write("out.tir", "old")
        self.reduce("in.tir", "--test", "false", "-o", "out.tir", status=1)
        self.assertEqual(output.read_text(), "old")

    def test_an_output_that_cannot_be_written_is_found_first(self) -> None:
        done = self.reduce("in.tir", "--test", "touch ran", "-o", "absent/out.tir", status=1)
        self.assertIn("cannot write 'absent/out.tir'", done.stderr)
        self.assertFalse((self.folder / "ran").exists())

    def test_a_test_that_hangs_is_killed_with_all_that_it_started(self) -> None:
        pipe = self.watch_pipe()
        self.write("t.sh", 'grep -q 42 "$1" && exit\nmkdir once || exit\nsleep 600 > pipe &\nsleep 600\n')
        done = self.reduce("in.tir", "--test", "sh t.sh", "--timeout", "1")
        self.assertIn("A[0] = 42", done.stdout)
        self.assertIn("the test ran out of time on ", done.stderr)
        self.assertEqual(self.read(pipe), b"")

    def test_an_interruption_keeps_the_smallest_so_far(self) -> None:
        pipe = self.watch_pipe()
        self.write("t.sh", 'grep -q 42 "$1" || exit\ngrep -q "(2,)" "$1" && exit\n{ echo up; sleep 600; } > pipe\n')
        command = [TIRFLAT, "reduce", "in.tir", "--test", "sh t.sh", "--timeout", "600", "-o", "out.tir"]
        with subprocess.Popen(command, cwd=self.folder, env=self.env) as process:
            try:
                self.assertEqual(self.read(pipe), b"up\n")
            finally:
                process.terminate()
        self.assertEqual(process.returncode, -signal.SIGTERM)
        self.assertEqual(self.read(pipe), b"")
        self.assertRegex((self.folder / "out.tir").read_text(), r"\):\n    A\[1\] = 42\n$")

    def test_check_passes_offers_a_command_that_keeps_its_fault(self) -> None:
        name = "it's " + "long" * 50 + ".tir"
        self.write(name, RACE)
        flags = ["-p", "flatten{cache-line=32 bound-attributes=false}", "--check-passes", "--check-races"]
        found = self.call(TIRFLAT, name, *flags, status=1).stderr
        (offer,) = re.findall(r"note: to shrink the input: (.*)", found)
        small = self.call("sh", "-c", offer, env=self.env).stdout
        self.assertNotIn("B", small.replace("Buffer", ""))
        self.assertRegex(self.call(TIRFLAT, *flags, input=small, status=1).stderr, "changed a result of 'swap'.*traps")
