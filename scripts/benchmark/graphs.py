"""Writes the operators of a model as unscheduled TVMScript."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

Formula = Callable[[list[str]], str]
LOWEST = {"float16": "-65504.0", "bfloat16": "-3.0e38", "float32": "-3.4028234663852886e38", "int32": "-2147483647"}


@dataclass
class Tensor:
    name: str
    shape: list[str]
    dtype: str

    def at(self, indices: Sequence[str]) -> str:
        return f"{self.name}[{', '.join(indices)}]"


@dataclass
class Graph:
    """Writes stages as TVM's legalizer does: one nest for each, with a temporary between two."""

    rng: random.Random
    inputs: list[Tensor] = field(default_factory=list)
    stages: list[Tensor] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    symbols: dict[str, int] = field(default_factory=dict)

    def size(self, *choices: int, symbolic: float = 0.2) -> str:
        value = self.rng.choice(choices)
        if self.rng.random() >= symbolic:
            return str(value)
        name = f"n{len(self.symbols)}"
        self.symbols[name] = value
        return name

    def input(self, shape: Sequence[str], dtype: str) -> Tensor:
        self.inputs.append(Tensor(f"x{len(self.inputs)}", list(shape), dtype))
        return self.inputs[-1]

    def stage(self, shape: Sequence[str], dtype: str) -> Tensor:
        self.stages.append(Tensor(f"t{len(self.stages)}", list(shape), dtype))
        return self.stages[-1]

    def nest(self, shape: Sequence[str], over: Sequence[str], init: Sequence[str], body: Sequence[str]) -> None:
        axes = [*names("i", shape), *names("k", over)]
        loops = ", ".join(f"l{axis}" for axis in axes)
        kinds = "S" * len(shape) + "R" * len(over)
        self.lines += [
            f"for {loops} in T.grid({', '.join([*shape, *over])}):",
            f'    with T.block("b{len(self.stages)}"):',
            f'        {", ".join(axes)} = T.axis.remap("{kinds}", [{loops}])',
            *(["        with T.init():"] if init else []),
            *(f"            {line}" for line in init),
            *(f"        {line}" for line in body),
        ]

    def compute(self, shape: Sequence[str], dtype: str, value: Formula) -> Tensor:
        result, i = self.stage(shape, dtype), names("i", shape)
        self.nest(shape, [], [], [f"{result.at(i)} = {value(i)}"])
        return result

    def fold(self, shape: Sequence[str], over: Sequence[str], dtype: str, op: str, term: Formula) -> Tensor:
        """`term` gets the indices of the result, and then those of the reduction."""
        result = self.stage(shape, dtype)
        target, value = result.at(names("i", shape)), term(names("i", shape) + names("k", over))
        start = f"{target} = T.{dtype}({LOWEST[dtype] if op == 'max' else 0})"
        update = f"{target} = T.max({target}, {value})" if op == "max" else f"{target} = {target} + {value}"
        self.nest(shape, over, [start], [update])
        return result

    def along(self, x: Tensor, axes: Sequence[int], op: str, dtype: str) -> Tensor:
        """Reduces some axes to the extent 1."""
        shape = ["1" if axis in axes else extent for axis, extent in enumerate(x.shape)]

        def term(i: list[str]) -> str:
            own = [i[len(shape) + axes.index(axis)] if axis in axes else i[axis] for axis in range(len(shape))]
            return cast(dtype, x, own)

        return self.fold(shape, [x.shape[axis] for axis in axes], dtype, op, term)

    def map(self, formula: str, *operands: Tensor, dtype: str = "") -> Tensor:
        """The later operands are broadcast to the shape of the first."""
        kind = dtype or operands[0].dtype

        def value(i: list[str]) -> str:
            places = [
                ["0" if e == "1" else at for e, at in zip(x.shape, i[-len(x.shape) :], strict=True)] for x in operands
            ]
            return formula.format(*(cast(kind, x, at) for x, at in zip(operands, places, strict=True)), t=f"T.{kind}")

        return self.compute(operands[0].shape, kind, value)

    def permute(self, x: Tensor, order: Sequence[int]) -> Tensor:
        return self.compute(
            [x.shape[a] for a in order], x.dtype, lambda i: x.at([i[order.index(a)] for a in range(len(i))])
        )

    def pad(self, x: Tensor, axes: Sequence[int], width: int, fill: str) -> Tensor:
        def value(i: list[str]) -> str:
            inside = " and ".join(f"{width} <= {i[a]} and {i[a]} < {x.shape[a]} + {width}" for a in axes)
            moved = [f"{at} - {width}" if axis in axes else at for axis, at in enumerate(i)]
            return f"T.if_then_else({inside}, {x.at(moved)}, T.{x.dtype}({fill}))"

        shape = [folded(f"{e} + {2 * width}") if axis in axes else e for axis, e in enumerate(x.shape)]
        return self.compute(shape, x.dtype, value) if width else x

    def neighbours(self, x: Tensor) -> Tensor:
        """Up to two elementwise stages."""
        for _ in range(self.rng.choice([0, 0, 1, 2])):
            kind = self.rng.choice(["relu", "bias", "residual", "scale"])
            if kind in ("bias", "residual"):
                x = self.map("{0} + {1}", x, self.input(x.shape[-1:] if kind == "bias" else x.shape, x.dtype))
            else:
                x = self.map("T.max({0}, {t}(0))" if kind == "relu" else "{0} * {t}(2)", x)
        return x

    def softmax(self, x: Tensor, axis: int) -> Tensor:
        power = self.map("T.exp({0} - {1})", x, self.along(x, [axis], "max", x.dtype))
        return self.map("{0} / {1}", power, self.along(power, [axis], "+", x.dtype))

    def unpacked(self, rows: str, depth: int, dtype: str) -> Tensor:
        words, scales = self.input([rows, str(depth // 8)], "uint32"), self.input([rows, str(depth // 32)], dtype)
        nibble = '{}[{}, {j} // 8] >> T.Cast("uint32", {j} % 8 * 4) & T.uint32(15)'
        q = self.compute(
            [rows, str(depth)], dtype, lambda i: f'T.Cast("{dtype}", {nibble.format(words.name, i[0], j=i[1])})'
        )
        return self.compute(
            q.shape, dtype, lambda i: f"({q.at(i)} - T.{dtype}(7)) * {scales.at([i[0], f'{i[1]} // 32'])}"
        )

    def normalized(self, x: Tensor, axes: Sequence[int], centres: bool = True) -> list[Tensor]:
        """A layer norm, or an RMS norm: its result, and the statistics on the way."""
        mean = [self.map("{0} / {t}(64)", self.along(x, axes, "+", "float32"))] if centres else []
        centred = self.map("{0} - {1}" if centres else "{0}", x, *mean, dtype="float32")
        scale = self.map("T.rsqrt({0} + {t}(1))", self.along(self.map("{0} * {0}", centred), axes, "+", "float32"))
        return [self.map("{0}", self.map("{0} * {1}", centred, scale), dtype=x.dtype), *mean, scale]

    def argmax(self, x: Tensor, axis: int, ties: str = " or {best} == {term} and {place} < k0") -> list[Tensor]:
        """The places and the values. `ties` says when else the best so far is kept."""
        shape = ["1" if a == axis else extent for a, extent in enumerate(x.shape)]
        results, i = [self.stage(shape, "int32"), self.stage(shape, x.dtype)], names("i", shape)
        place, best, term = results[0].at(i), results[1].at(i), x.at([*i[:axis], "k0", *i[axis + 1 :]])
        keeps = f"{best} > {term}{ties.format(best=best, term=term, place=place)}"
        body = [f"p: T.int32 = T.Select({keeps}, {place}, k0)", f"b: T.{x.dtype} = T.Select({keeps}, {best}, {term})"]
        init = [f"{place} = -1", f"{best} = T.{x.dtype}({LOWEST[x.dtype]})"]
        self.nest(shape, [x.shape[axis]], init, [*body, f"{place} = p", f"{best} = b"])
        return [self.map("{0}", results[0]), results[1]]

    def running_sum(self, x: Tensor, lag: int = 0) -> Tensor:
        y = self.stage(x.shape, x.dtype)
        self.lines += [
            f"for r in range({x.shape[0]}):",
            f"    {y.at(['r', '0'])} = " + (f"T.{x.dtype}(0)" if lag else x.at(["r", "0"])),
            f"    for k in range({x.shape[1]} - 1):",
            f"        {y.at(['r', 'k + 1'])} = {y.at(['r', 'k'])} + {x.at(['r', f'k + {1 - lag}'])}",
        ]
        return y

    def window(self, x: Tensor, order: Sequence[int], size: int, stride: int, width: int, is_pool: bool) -> Tensor:
        """A pool or a depthwise convolution. In `order`, 0 is the channels, 1 the rows and 2 the columns."""
        channels, side = x.shape[order.index(0)], int(x.shape[order.index(1)])
        padded = self.pad(x, [order.index(1), order.index(2)], width, LOWEST[x.dtype] if is_pool else "0")
        w = None if is_pool else self.input([channels, str(size), str(size)], x.dtype)

        def term(i: list[str]) -> str:
            c, y, z = (i[order.index(a)] for a in range(3))
            value = padded.at([[c, f"{y} * {stride} + {i[3]}", f"{z} * {stride} + {i[4]}"][a] for a in order])
            return f"{value} * {w.at([c, i[3], i[4]])}" if w else value

        out = str((side + 2 * width - size) // stride + 1)
        return self.fold(
            [[channels, out, out][a] for a in order], [str(size)] * 2, x.dtype, "max" if is_pool else "+", term
        )

    def convolution(self, x: Tensor, filters: str, stride: int) -> Tensor:
        """3x3 with padding, on NHWC."""
        padded, w = self.pad(x, [1, 2], 1, "0"), self.input(["3", "3", x.shape[3], filters], x.dtype)

        def term(i: list[str]) -> str:
            place = [i[0], f"{i[1]} * {stride} + {i[4]}", f"{i[2]} * {stride} + {i[5]}", i[6]]
            return f"{cast('float32', padded, place)} * {cast('float32', w, [*i[4:], i[3]])}"

        out = str((int(x.shape[1]) - 1) // stride + 1)
        return self.fold([x.shape[0], out, out, filters], w.shape[:3], "float32", "+", term)

    def matmul(self, a: Tensor, b: Tensor, is_transposed: bool, group: int = 1) -> Tensor:
        """With three axes, `group` neighbouring matrices of `a` share one of `b`."""

        def term(i: list[str]) -> str:
            *batch, row, column, k = i
            place = [f"{one} // {group}" for one in batch] + ([column, k] if is_transposed else [k, column])
            return f"{cast('float32', a, [*batch, row, k])} * {cast('float32', b, place)}"

        return self.fold([*a.shape[:-1], b.shape[-2 if is_transposed else -1]], a.shape[-1:], "float32", "+", term)

    def attention(
        self, q: Tensor, k: Tensor, v: Tensor, group: int, shift: str = "", bias: Tensor | None = None
    ) -> Tensor:
        """With a `shift`, a row sees the keys up to its own number plus that."""
        scaled = self.map("{0} * {t}(0.25)", self.matmul(q, k, True, group))
        s = self.map("{0} + {1}", scaled, bias) if bias else scaled
        if shift:
            fill = f"T.float32({LOWEST['float32']})"
            s = self.compute(
                s.shape, s.dtype, lambda i: f"T.Select({i[2]} <= {i[1]} + {shift}, {scaled.at(i)}, {fill})"
            )
        weights = self.map("{0}", self.softmax(s, 2), dtype=q.dtype)
        return self.map("{0}", self.matmul(weights, v, False, group), dtype=q.dtype)

    def text(self, outputs: Sequence[Tensor], noalias: bool) -> str:
        arrays = [*self.inputs, *outputs]
        params = [f"{x.name}_handle: T.handle" for x in arrays]
        head = ['T.func_attr({"tir.noalias": True})'] if noalias else []
        head += [f"{name} = T.int32()" for name in self.symbols]
        head += [f'{x.name} = T.match_buffer({x.name}_handle, ({", ".join(x.shape)},), "{x.dtype}")' for x in arrays]
        head += [
            f'{x.name} = T.alloc_buffer(({", ".join(x.shape)},), "{x.dtype}")' for x in self.stages if x not in outputs
        ]
        return f"@T.prim_func\ndef main({', '.join(params)}):\n" + "".join(
            f"    {line}\n" for line in head + self.lines
        )


def names(prefix: str, shape: Sequence[str]) -> list[str]:
    return [f"{prefix}{axis}" for axis in range(len(shape))]


def cast(dtype: str, x: Tensor, indices: Sequence[str]) -> str:
    return x.at(indices) if x.dtype == dtype else f'T.Cast("{dtype}", {x.at(indices)})'


def folded(total: str) -> str:
    terms = total.split(" + ")
    return str(sum(map(int, terms))) if all(term.isdigit() for term in terms) else f"({total})"
