"""For tests of the built program as a process. CTest runs them, and names the build folder."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TIRFLAT_BUILD_DIR", ROOT / "build")).resolve()
TIRFLAT = BUILD / "bin" / "tirflat"
SANITIZED = "TIRFLAT_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()


class InFolder(unittest.TestCase):
    """Each test has an empty folder of its own, outside the checkout."""

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def call(self, *command: str | Path, status: int = 0, **options: Any) -> subprocess.CompletedProcess[str]:
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        done = subprocess.run(command, cwd=self.folder, text=True, check=False, **options)
        self.assertEqual(done.returncode, status, f"{command}\n{done.stdout}\n{done.stderr}")
        return done

    def flags(self) -> list[list[str]]:
        """The spellings of each flag of each command."""
        text = self.call(TIRFLAT, "--help").stdout
        for command in set(re.findall(r"^  tirflat ([a-z]+) ", text, re.MULTILINE)):
            text += self.call(TIRFLAT, command, "--help").stdout
        flags = [re.split(r", *", names) for names in re.findall(r"^ +((?:-\w, *)?--[\w-]+)", text, re.MULTILINE)]
        self.assertIn(["-p", "--pipeline"], flags)
        self.assertIn(["--save"], flags)
        return flags
