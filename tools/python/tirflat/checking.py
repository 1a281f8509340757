"""Checks the passes of a TVM build: it writes the module after each, and has `tirflat diff --run` compare them."""

from __future__ import annotations

import hashlib
import re
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import program

UNDECIDED = 3


class Series:
    """The versions of one program, in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # The pass that made each file.
        self.passes: dict[str, str] = {}

    def add(self, name: str, text: str) -> None:
        self.folder.mkdir(exist_ok=True)
        stem = re.sub(r"[^\w.]", "_", name)
        path = self.folder / f"{len(self.passes)}_{stem}.tir"
        path.write_text(text, encoding="utf-8")
        self.passes[str(path)] = name


class Recorder:
    """Passes nest, and a context may build several programs. So a pass's result joins the series of its input."""

    def __init__(self, options: Sequence[str]) -> None:
        self.options = options

    def enter_pass_ctx(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="tirflat-passes-"))
        self.series: list[Series] = []
        self.by_text: dict[bytes, Series] = {}
        self.running: list[tuple[str, Series | None]] = []
        self.last: tuple[Any, Series | None] = (None, None)

    def run_before_pass(self, module: Any, info: Any) -> None:
        self.running.append((str(info.name), self.record(module, "input", None)))

    def run_after_pass(self, module: Any, info: Any) -> None:
        name, series = self.running.pop()
        while name != str(info.name):  # an inner pass has failed
            name, series = self.running.pop()
        self.record(module, name, series)

    def record(self, module: Any, name: str, series: Series | None) -> Series | None:
        functions = {key: value for key, value in module.functions.items() if type(value).__name__ == "PrimFunc"}
        if not functions:
            return None
        # Nodes never change, but a module may. Printing is what costs.
        identity = {hash(function): function for function in functions.values()}
        if self.last[0] is not None and identity.keys() == self.last[0].keys():
            return self.last[1]
        text = type(module)(functions).script()
        digest = hashlib.sha256(text.encode()).digest()
        if digest not in self.by_text or series not in (None, self.by_text[digest]):
            if not series:
                series = Series(self.folder / str(len(self.series)))
                self.series.append(series)
            series.add(name, text)
            self.by_text[digest] = series
        self.last = (identity, self.by_text[digest])
        return self.last[1]

    def exit_pass_ctx(self) -> None:
        doubts = []
        for series in self.series:
            if len(series.passes) < 2:
                continue
            done = program.attempt("diff", "--run", str(series.folder), *self.options)
            if guilty := re.search(r"^the first that differs: (.*)$", done.stdout, re.MULTILINE):
                raise program.Error(f"the pass {series.passes[guilty[1]]} changed a result:\n{done.stderr.rstrip()}")
            if done.returncode == UNDECIDED:
                doubts.append(done.stderr.rstrip())
            elif done.returncode:
                raise program.Error(done.stderr.rstrip())
        if doubts:
            warnings.warn("\n".join(["tirflat could not check every pass:", *doubts]), stacklevel=2)
        else:
            shutil.rmtree(self.folder)


def instrument(options: Sequence[str] = ()) -> Any:
    """For `tvm.transform.PassContext(instruments=[...])`. `options` go to `tirflat diff --run`.

    When the context ends, it raises `tirflat.Error` with the first pass that changed a result, or warns of any that
    could not be checked. Either way it keeps the dumps that the message names.
    """
    from tvm.ir.instrument import pass_instrument
    from tvm_ffi import register_error

    # An error that is not registered loses its class on the way through TVM.
    register_error("tirflat.Error", program.Error)
    return pass_instrument(Recorder)(tuple(options))
