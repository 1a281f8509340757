"""A program on a pseudo-terminal."""

import os
import re
import select
import signal
import subprocess
import termios
from pathlib import Path
from typing import Any

PATIENCE = 120


class Terminal:
    """All three streams of the program are the terminal, unless `options` for `Popen` say otherwise."""

    def __init__(self, *command: str | Path, **options: Any) -> None:
        self.keyboard, device = os.openpty()
        termios.tcsetwinsize(device, (50, 200))
        name = os.ttyname(device)
        options = {"stdin": device, "stdout": device, "stderr": device, **options}
        options["env"] = {**os.environ, "TERM": "xterm", **options.get("env", {})}
        # The first terminal that a new session opens becomes its own.
        self.process = subprocess.Popen(
            command, start_new_session=True, preexec_fn=lambda: os.close(os.open(name, os.O_RDWR)), **options
        )
        os.close(device)
        self.shown = ""

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.send_signal(signal.SIGHUP)
        os.close(self.keyboard)
        self.process.wait()

    def type(self, keys: str) -> None:
        os.write(self.keyboard, keys.encode())

    def read(self) -> bool:
        """Waits for more. Gives false once the program has ended."""
        if not select.select([self.keyboard], [], [], PATIENCE)[0]:
            raise AssertionError(f"nothing came after {self.shown!r}")
        try:
            text = os.read(self.keyboard, 1 << 16)
        except OSError:
            return False
        self.shown += text.decode(errors="replace")
        return bool(text)

    def wait_for(self, pattern: str) -> re.Match[str]:
        while not (match := re.search(pattern, self.shown)):
            if not self.read() or len(self.shown) > 1 << 16:
                raise AssertionError(f"no {pattern!r} in {self.shown!r}")
        return match

    def wait(self) -> int:
        while self.read():
            pass
        return self.process.wait()
