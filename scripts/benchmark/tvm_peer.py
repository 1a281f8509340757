"""Usage: python tvm_peer.py flatten|cuda FILE

Has TVM do tirflat's work on FILE. Prints TVM's version, then the seconds that the work took after the import.
"""

import sys
import time
from typing import Any

import tvm

FLATTENING = [
    "LowerCrossThreadReduction",
    "LowerInitBlock",
    "PlanAndUpdateBufferAllocationLocation",
    "ConvertBlocksToOpaque",
    "CompactBufferAllocation",
    "LowerMatchBuffer",
    "LowerOpaqueBlock",
]


def flatten(module: Any) -> str:
    for name in FLATTENING:
        module = getattr(tvm.s_tir.transform, name)()(module)
    return str(tvm.tirx.transform.FlattenBuffer()(module).script())


def cuda(module: Any) -> str:
    # tirflat stops at source, so TVM is spared the CUDA compiler too.
    tvm.register_global_func("tvm_callback_cuda_compile", lambda *_: bytearray(b"//"), override=True)
    built = tvm.tirx.build(module, target=tvm.target.Target({"kind": "cuda", "arch": "sm_80"}, host="c"))
    return str(built.imports[0].inspect_source())


def main() -> None:
    work = {"flatten": flatten, "cuda": cuda}[sys.argv[1]]
    start = time.perf_counter()
    with open(sys.argv[2]) as file:
        output = work(tvm.script.from_source(file.read()))
    if not output:
        sys.exit("TVM printed nothing")
    print(tvm.__version__, time.perf_counter() - start)


if __name__ == "__main__":
    main()
