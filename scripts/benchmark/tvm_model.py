"""Usage: python tvm_model.py

Prints the PrimFuncs of a BERT layer with symbolic sizes, once TVM has fused them and scheduled them for a GPU.
"""

from typing import Any

import tvm
from tvm import relax
from tvm.relax.frontend import nn
from tvm.relax.frontend.nn import op
from tvm.s_tir import dlight

WIDTH, HEADS = 768, 12
TARGET = {"kind": "cuda", "arch": "sm_80", "max_shared_memory_per_block": 49152, "max_threads_per_block": 1024}


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def forward(self, x: Any) -> Any:
        batch, length, _ = x.shape
        heads = op.reshape(self.qkv(x), [batch, length, 3 * HEADS, WIDTH // HEADS])
        q, k, v = (op.permute_dims(part, [0, 2, 1, 3]) for part in op.split(heads, 3, axis=2))
        weights = op.softmax(op.matmul(q, op.permute_dims(k, [0, 1, 3, 2])) * 0.125, -1)
        mixed = op.reshape(op.permute_dims(op.matmul(weights, v), [0, 2, 1, 3]), x.shape)
        x = self.first_norm(x + self.out(mixed))
        return self.second_norm(x + self.down(op.gelu(self.up(x))))


def main() -> None:
    layer = Layer()
    layer.to("float16")
    module, _ = layer.export_tvm({"forward": {"x": nn.spec.Tensor(["b", "n", WIDTH], "float16")}})
    passes, gpu = relax.transform, dlight.gpu
    schedules = dlight.ApplyDefaultSchedule(gpu.Matmul(), gpu.Reduction(), gpu.GeneralReduction(), gpu.Fallback())
    with tvm.target.Target(TARGET):
        for step in passes.LegalizeOps(), passes.AnnotateTIROpPattern(), passes.FuseOps(), passes.FuseTIR(), schedules:
            module = step(module)
    functions = {
        name.name_hint: function.with_attr("global_symbol", name.name_hint)
        for name, function in module.functions_items()
        if isinstance(function, tvm.tirx.PrimFunc)
    }
    print(tvm.IRModule(functions).script())


if __name__ == "__main__":
    main()
