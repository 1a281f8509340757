"""Finds and runs the tirflat program."""

from __future__ import annotations

import functools
import importlib.metadata
import os
import re
import shutil
import subprocess
import warnings


class Error(Exception):
    """tirflat or a compiler refused something. The text is its message."""


@functools.cache
def installed_program() -> str | None:
    """The one in this package's wheel. Its folder is not on the PATH unless the environment is activated."""
    try:
        files = importlib.metadata.files("tirflat") or []
    except importlib.metadata.PackageNotFoundError:
        return None
    return next((str(file.locate()) for file in files if file.name in ("tirflat", "tirflat.exe")), None)


def execute(*command: str, text: str = "", folder: str | None = None) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, input=text, cwd=folder, capture_output=True, encoding="utf-8", errors="replace")
    except OSError as error:
        raise Error(f"cannot run {command[0]}: {error.strerror}") from None


def attempt(*arguments: str, text: str = "") -> subprocess.CompletedProcess[str]:
    program = os.environ.get("TIRFLAT") or installed_program() or shutil.which("tirflat")
    if not program:
        raise Error("cannot find the tirflat program: put it on the PATH, or name it in the variable TIRFLAT")
    return execute(program, *arguments, text=text)


def run(text: str, name: str, *arguments: str, warns: bool = True) -> str:
    """Gives the output for the input `text`, which messages call `name`."""
    done = attempt("-", *arguments, text=text)
    messages = done.stderr.replace("<stdin>:", f"{name}:").rstrip()
    if done.returncode:
        raise Error(messages or f"tirflat ended with status {done.returncode}")
    for message in re.split(r"\n(?=\S.*: warning: )", messages) if messages and warns else []:
        # A model's module has these, and no caller of a kernel expects them to be read.
        if "warning: skipping the Relax function" not in message:
            warnings.warn(message, stacklevel=2)
    return done.stdout
