"""The operators of a language model and of a convolutional network, at their real sizes."""

import random
from collections.abc import Callable

from benchmark.graphs import Graph, Tensor

HALF, FLOAT = "float16", "float32"
Operator = Callable[[Graph], Tensor]


def attention(rows: str, shift: str) -> Operator:
    cache = ["8", "n", "128"]
    return lambda g: g.attention(
        g.input(["32", rows, "128"], HALF), g.input(cache, HALF), g.input(cache, HALF), 4, shift
    )


# The sizes `m` and `n` are symbolic.
OPERATORS: dict[str, Operator] = {
    "RMS norm": lambda g: g.map(
        "{0} * {1}", g.normalized(g.input(["n", "4096"], HALF), [1], False)[0], g.input(["4096"], HALF)
    ),
    "layer norm": lambda g: g.normalized(g.map("{0} + {1}", *(g.input(["n", "768"], HALF) for _ in "xy")), [1])[0],
    "softmax of short rows": lambda g: g.softmax(g.input(["75648", "197"], FLOAT), 1),
    "softmax of any length": lambda g: g.softmax(g.input(["m", "n"], FLOAT), 1),
    "softmax of a vocabulary": lambda g: g.softmax(g.input(["8", "128256"], FLOAT), 1),
    "argmax": lambda g: g.argmax(g.input(["8", "128256"], FLOAT), 1)[0],
    "running sum": lambda g: g.running_sum(g.input(["8", "128256"], FLOAT)),
    "column sums": lambda g: g.along(g.input(["16384", "4096"], FLOAT), [0], "+", FLOAT),
    "sum of squares": lambda g: g.along(g.map("{0} * {0}", g.input(["4096", "4096"], FLOAT)), [0, 1], "+", FLOAT),
    "matrix times vector": lambda g: g.matmul(g.input(["1", "4096"], HALF), g.input(["14336", "4096"], HALF), True),
    "vector times matrix": lambda g: g.matmul(g.input(["1", "4096"], HALF), g.input(["4096", "14336"], HALF), False),
    "4-bit matrix times vector": lambda g: g.matmul(
        g.input(["1", "4096"], HALF), g.unpacked("14336", 4096, HALF), True
    ),
    "4-bit matmul": lambda g: g.matmul(g.input(["n", "4096"], HALF), g.unpacked("14336", 4096, HALF), True),
    "gated activation": lambda g: g.map("{0} * T.sigmoid({0}) * {1}", *(g.input(["n", "14336"], HALF) for _ in "xy")),
    "transposition": lambda g: g.permute(g.input(["8192", "8192"], HALF), [1, 0]),
    "max pool": lambda g: g.window(g.input(["2048", "112", "112"], HALF), [0, 1, 2], 3, 2, 1, True),
    "depthwise convolution": lambda g: g.window(g.input(["4608", "56", "56"], FLOAT), [0, 1, 2], 3, 1, 1, False),
    "convolution": lambda g: g.convolution(g.input(["32", "28", "28", "128"], HALF), "128", 1),
    "prefill attention": attention("n", "0"),
    "decode attention": attention("1", ""),
}


def text_of(operator: Operator) -> str:
    graph = Graph(random.Random(0))
    output = operator(graph)
    graph.symbols = {name: 0 for name in "mn" if any(name in x.shape for x in graph.inputs)}
    return graph.text([output], noalias=True)
