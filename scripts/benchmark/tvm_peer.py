"""Usage: python tvm_peer.py flatten|cuda FILE...

Has TVM do tirflat's work on each FILE. Prints TVM's version, then the processor seconds that the last one took.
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
    start = 0.0
    for path in sys.argv[2:]:
        start = time.process_time()
        with open(path) as file:
            if not work(tvm.script.from_source(file.read())):
                sys.exit("TVM printed nothing")
    print(tvm.__version__, time.process_time() - start)


if __name__ == "__main__":
    main()
