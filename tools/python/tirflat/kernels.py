"""The functions of a module as Python callables. Each is built at its first call, for the device of its tensors."""

from __future__ import annotations

import difflib
import json
import os
import re
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import libraries, program

# DLPack's numbers for memory on a CUDA device, and for managed memory.
CUDA_DEVICE_TYPES = (2, 13)


@dataclass(frozen=True)
class Source:
    text: str
    name: str
    arch: str | None
    options: Sequence[str]
    flags: Sequence[str]


def device_of(arguments: Sequence[Any]) -> str:
    """That of the first tensor. The entry point checks the others."""
    for argument in arguments:
        if locate := getattr(argument, "__dlpack_device__", None):
            kind, number = locate()
            return f"cuda:{number}" if kind in CUDA_DEVICE_TYPES else "cpu"
    return "cpu"


class Kernel:
    """Call it with the function's parameters, outputs included. Sizes and strides come from the tensors."""

    def __init__(self, source: Source, name: str) -> None:
        self.name = name
        self._source = source
        self._built: dict[str, Callable[..., Any]] = {}
        self._parameters: list[dict[str, Any]] = []
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"<kernel {self.name} of {self._source.name}>"

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if named:
            raise TypeError(f"{self.name} takes its arguments by position, but '{next(iter(named))}' is given by name")
        device = device_of(arguments)
        function = self._built.get(device) or self.build(device)
        try:
            return function(*arguments)
        except BufferError:
            pass  # an array could not be passed, so nothing has run
        exported = [self._export(parameter, argument) for parameter, argument in zip(self._parameters, arguments)]
        return function(*exported, *arguments[len(exported) :])

    def build(self, device: str = "cpu") -> Callable[..., Any]:
        """Builds for "cpu", "cuda" or "cuda:N" now, and gives the bare `tvm_ffi.Function`, which is cheaper to call."""
        if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
            raise ValueError(f"the device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}")
        with self._lock:
            if device not in self._built:
                self._built[device] = self._compile(device)
            return self._built[device]

    def _compile(self, device: str) -> Callable[..., Any]:
        import tvm_ffi

        source = self._source
        arch = None if device == "cpu" else source.arch or libraries.architecture_of(int(device[len("cuda:") :] or 0))
        with tempfile.TemporaryDirectory() as folder:
            manifest = Path(folder, "manifest.json")
            target = ["--emit=cuda", f"--arch={arch}"] if arch else ["--emit=c"]
            wanted = [f"--function={self.name}", "--abi=tvm-ffi", f"--manifest={manifest}"]
            code = program.run(source.text, source.name, *source.options, *target, *wanted)
            entries = json.loads(manifest.read_text(encoding="utf-8"))["functions"]
        entry = next(entry for entry in entries if entry["name"] == self.name)
        self._parameters = entry["params"]
        function: Callable[..., Any] = tvm_ffi.load_module(libraries.build(code, arch, source.flags))[entry["symbol"]]
        return function

    def _export(self, parameter: dict[str, Any], argument: Any) -> Any:
        """tvm_ffi asks for DLPack's old form, in which NumPy does not give a read-only array."""
        import tvm_ffi

        if not hasattr(argument, "__dlpack__"):
            return argument
        subject = f"{self.name}: '{parameter['name']}'"
        is_read_only = not getattr(getattr(argument, "flags", None), "writeable", True)
        if is_read_only and parameter.get("written", True):
            raise ValueError(f"{subject} is written, but the array is read-only")
        try:
            return tvm_ffi.from_dlpack(argument.__dlpack__(max_version=(1, 0)) if is_read_only else argument)
        except (BufferError, TypeError) as error:
            raise TypeError(f"{subject} cannot be passed through DLPack: {error}") from None


class Kernels:
    """Has each function as an attribute and as an item. Iterating gives their names."""

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        vars(self).update((kernel.name, kernel) for kernel in kernels)

    def __getattr__(self, name: str) -> Kernel:
        likely = difflib.get_close_matches(name, vars(self), n=1)
        raise AttributeError(f"there is no function '{name}'" + "".join(f"; did you mean '{one}'?" for one in likely))

    def __getitem__(self, name: str) -> Kernel:
        kernel: Kernel = vars(self)[name]
        return kernel

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    def __repr__(self) -> str:
        return f"<kernels {', '.join(self)}>"


def load(source: Any, *, arch: str | None = None, options: Sequence[str] = (), flags: Sequence[str] = ()) -> Kernels:
    """Reads TVMScript from a path, from text of several lines, or from a TVM module or function.

    `arch` overrides the GPU's own architecture, `options` go to tirflat, and `flags` to the C or CUDA compiler.
    Raises `tirflat.Error` with a located message, here if the text is wrong and at a call if that cannot be compiled.
    """
    if isinstance(options, str) or isinstance(flags, str):
        raise TypeError("options and flags are lists of words, not strings")
    if hasattr(source, "script"):
        text, name = source.script(), "<module>"
    elif isinstance(source, str) and "\n" in source:
        text, name = source, "<text>"
    else:
        text, name = Path(source).read_text(encoding="utf-8"), os.fspath(source)
    printed = program.run(text, name, warns=False)
    read = Source(text, name, arch, tuple(options), tuple(flags))
    return Kernels([Kernel(read, function) for function in re.findall(r"^ *def (\w+)\(", printed, re.MULTILINE)])
