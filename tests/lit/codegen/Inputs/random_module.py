"""Prints a seeded module of random arithmetic on every type, as scalars, vectors and T.vectorized loops.

random_module.py SEED FUNCTIONS [--threads]
"""

import random
import sys

INTEGERS = ["int4", "uint4", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float4_e2m1fn", "float16", "bfloat16", "float32", "float64"]
TYPES = [*INTEGERS, *FLOATS, "bool"]
ROWS = 4
ROW = 48
STATEMENTS = 6


def bits_of(dtype: str) -> int:
    return int(dtype.lstrip("bfloatuin"))


class Statement:
    """One store to a row of its own. `lanes` counts those of its vectors, or else the trips of its loop over `v`."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.lanes = rng.choice([2, 3, 4, 4, 8, 8, 16])
        self.as_vectors = rng.random() < 0.5
        self.used: set[str] = set()

    def typed(self, dtype: str) -> str:
        return f"{dtype}x{self.lanes}" if self.as_vectors else dtype

    def spread(self, scalar: str) -> str:
        return f"T.Broadcast({scalar}, {self.lanes})" if self.as_vectors else scalar

    def index(self, stride: int) -> str:
        base = f"i * {ROW} + {self.rng.choice([0, 0, 0, 1, 2, 4, 8, 16])}"
        return f"T.Ramp({base}, {stride}, {self.lanes})" if self.as_vectors else f"{base} + v * {stride}"

    def literal(self, dtype: str, value: float) -> str:
        return self.spread(f"T.{dtype}({value})")

    def leaf(self, dtype: str) -> str:
        choice = self.rng.random()
        if choice < 0.15 and dtype != "bool":
            value = self.rng.randint(1 if dtype[0] == "u" else -8, 7)
            return self.literal(dtype, value / 10 if dtype in FLOATS else value)
        self.used.add(dtype)
        if choice < 0.25:
            return self.spread(f"in_{dtype}[i + {self.rng.randint(0, 99)}]")
        return f"in_{dtype}[{self.index(self.rng.choice([1, 1, 1, 2]))}]"

    def condition(self, depth: int) -> str:
        if self.rng.random() < 0.3:
            return self.rng.choice(["T.And({}, {})", "T.Or({}, T.Not({}))"]).format(*self.pair("bool", depth))
        operator = self.rng.choice(["LT", "LE", "EQ", "NE", "GT", "GE"])
        dtype = self.rng.choice(INTEGERS + FLOATS)
        return f"T.{operator}({self.value(dtype, depth)}, {self.value(dtype, depth)})"

    def pair(self, dtype: str, depth: int) -> tuple[str, str]:
        return self.value(dtype, depth), self.value(dtype, depth)

    def integer(self, dtype: str, depth: int) -> str:
        left, choice = self.value(dtype, depth), self.rng.random()
        if choice < 0.3:
            operator = self.rng.choice(["FloorDiv", "FloorMod", "Div", "truncmod"])
            divisor = self.rng.choice([2, 3, 4, 7] if dtype[0] == "u" else [-4, -3, 2, 3, 4, 7])
            return f"T.{operator}({left}, {self.literal(dtype, divisor)})"
        if choice < 0.45:
            count = self.literal(dtype, self.rng.randrange(bits_of(dtype)))
            return f"T.shift_{self.rng.choice(['left', 'right'])}({left}, {count})"
        if choice < 0.6:
            return f"T.{self.rng.choice(['bitwise_not', 'fabs', 'popcount'])}({left})"
        operator = self.rng.choice(["bitwise_and", "bitwise_or", "bitwise_xor"])
        return f"T.{operator}({left}, {self.value(dtype, depth)})"

    def real(self, dtype: str, depth: int) -> str:
        if self.rng.random() < 0.5:
            return (
                f"T.{self.rng.choice(['floor', 'ceil', 'trunc', 'round', 'fabs', 'sqrt'])}({self.value(dtype, depth)})"
            )
        # The sign of a zero is open after a minimum or a maximum, so only a plain value is divided by.
        return f"T.Div({self.value(dtype, depth)}, {self.leaf(dtype)})"

    def value(self, dtype: str, depth: int) -> str:
        choice = self.rng.random()
        if depth == 0 or choice < 0.1:
            return self.leaf(dtype)
        depth -= 1
        if choice < 0.3:
            return f'T.Cast("{self.typed(dtype)}", {self.value(self.rng.choice(TYPES), depth)})'
        if dtype == "bool":
            return self.condition(depth)
        if choice < 0.36:
            return "T.Select({}, {}, {})".format(self.condition(depth), *self.pair(dtype, depth))
        if choice < 0.44:
            position = "i" if self.as_vectors else "i * 16 + v"
            return "T.if_then_else({} < {}, {}, {})".format(
                position, self.rng.choice([2, 18, 20, 21]), *self.pair(dtype, depth)
            )
        if choice < 0.8:
            return "T.{}({}, {})".format(
                self.rng.choice(["Add", "Sub", "Mul", "Mul", "min", "max"]), *self.pair(dtype, depth)
            )
        return self.real(dtype, depth) if dtype in FLOATS else self.integer(dtype, depth)

    def lines(self, target: str, dtype: str) -> list[str]:
        store = f"{target}[{self.index(1)}] = {self.value(dtype, self.rng.randint(0, 3))}"
        return [store] if self.as_vectors else [f"for v in T.vectorized({self.lanes}):", f"    {store}"]


def function(rng: random.Random, name: str, threads: bool) -> list[str]:
    buffers: dict[str, str] = {}
    body: list[str] = []
    for number in range(STATEMENTS):
        statement, dtype = Statement(rng), rng.choice(TYPES)
        body += statement.lines(f"out{number}", dtype)
        buffers |= {f"in_{used}": used for used in sorted(statement.used)} | {f"out{number}": dtype}
    parameters = ", ".join(f'{buffer}: T.Buffer(({ROWS * ROW},), "{dtype}")' for buffer, dtype in buffers.items())
    loop = f'T.thread_binding({ROWS}, thread="threadIdx.x")' if threads else f"range({ROWS})"
    return [
        "@T.prim_func",
        f"def {name}({parameters}):",
        f"    for i in {loop}:",
        *(f"        {line}" for line in body),
    ]


def main() -> None:
    rng = random.Random(int(sys.argv[1]))
    print("@I.ir_module\nclass Module:")
    for number in range(int(sys.argv[2])):
        for line in function(rng, f"f{number}", "--threads" in sys.argv):
            print(f"    {line}")


if __name__ == "__main__":
    main()
