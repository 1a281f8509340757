"""Calls TensorIR kernels from Python, and checks the passes of TVM's own builds."""

from .checking import instrument
from .kernels import Kernel, Kernels, load
from .program import Error

__all__ = ["Error", "Kernel", "Kernels", "instrument", "load"]
