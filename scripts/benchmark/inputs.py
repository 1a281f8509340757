"""The TVMScript that the benchmark reads, in the form that TVM prints, so that both tools can take it."""

import random
import re
from collections.abc import Callable, Mapping
from textwrap import indent

HEADER = (
    "# from tvm.script import ir as I\n# from tvm.script import tirx as T\n# from tvm.tirx.layout import Axis\n\n"
    "@I.ir_module\nclass Module:\n"
)


def nest(heads: list[str], *body: str) -> str:
    """Each head inside the one before, and the body inside the last."""
    text = "\n".join(body)
    for head in reversed(heads):
        text = f"{head}:\n{indent(text, '    ')}"
    return text


def function(name: str, params: Mapping[str, tuple[int, ...]], *body: str) -> str:
    signature = ", ".join(f'{buffer}: T.Buffer({shape}, "float32")' for buffer, shape in params.items())
    return "@T.prim_func(s_tir=True)\n" + nest([f"def {name}({signature})"], *body) + "\n"


def module(functions: list[str]) -> str:
    return HEADER + "\n".join(indent(text, "    ") for text in functions)


def block(name: str, axes: list[str], reads: str, target: str, value: str, init: str = "") -> str:
    start = [nest(["with T.init()"], f"{target} = T.float32({init})")] if init else []
    lines = [*axes, f"T.reads({reads})", f"T.writes({target})", *start, f"{target} = {value}"]
    return nest([f'with T.sblock("{name}")'], *lines)


def threads(var: str, extent: int, tag: str) -> str:
    return f'for {var} in T.thread_binding({extent}, thread="{tag}")'


def tiled_gemm(name: str, rng: random.Random) -> str:
    """A GPU schedule of C = A B + X W, with shared and register tiles: about 10 KB."""
    m, n, k = (64 * rng.randint(2, 32) for _ in range(3))
    row, column = "i_0 * 64 + i_1 * 8", "j_0 * 64 + j_1 * 8"

    def copy(source: str, target: str, loops: list[str], extents: tuple[int, int], first: str, second: str) -> str:
        axes = [f"v0 = T.axis.spatial({extents[0]}, {first})", f"v1 = T.axis.spatial({extents[1]}, {second})"]
        return nest(loops, block(target, axes, f"{source}[v0, v1]", f"{target}[v0, v1]", f"{source}[v0, v1]"))

    def to_shared(source: str, extents: tuple[int, int], origin: tuple[str, str], width: int) -> str:
        loops = [
            "for ax0_ax1_fused_0 in range(4)",
            threads("ax0_ax1_fused_1", 8, "threadIdx.y"),
            threads("ax0_ax1_fused_2", 8, "threadIdx.x"),
            "for ax0_ax1_fused_3 in T.vectorized(4)",
        ]
        fused = "(ax0_ax1_fused_0 * 256 + ax0_ax1_fused_1 * 32 + ax0_ax1_fused_2 * 4 + ax0_ax1_fused_3)"
        place = f"{origin[0]} + {fused} // {width}", f"{origin[1]} + {fused} % {width}"
        return copy(source, f"{source}_shared", loops, extents, *place)

    tile = [f"v_i = T.axis.spatial({m}, {row} + i_2)", f"v_j = T.axis.spatial({n}, {column} + j_2)"]
    c, depth = "C_local[v_i, v_j]", "k_0 * 16 + k_1"

    def accumulate(a: str, b: str) -> str:
        left, right = f"{a}_shared_local[v_i, v_k]", f"{b}_shared_local[v_k, v_j]"
        axes = [*tile, f"v_k = T.axis.reduce({k}, {depth})"]
        update = block("C_update", axes, f"{c}, {left}, {right}", c, f"{c} + {left} * {right}")
        step = nest(
            ["for k_1 in range(16)"],
            copy(f"{a}_shared", f"{a}_shared_local", ["for ax0 in range(8)"], (m, k), f"{row} + ax0", depth),
            copy(f"{b}_shared", f"{b}_shared_local", ["for ax0 in T.vectorized(8)"], (k, n), depth, f"{column} + ax0"),
            nest(["for i_2, j_2 in T.grid(8, 8)"], update),
        )
        return nest(
            [f"for k_0 in range({k // 16})"],
            to_shared(a, (m, k), ("i_0 * 64", "k_0 * 16"), 16),
            to_shared(b, (k, n), ("k_0 * 16", "j_0 * 64"), 64),
            step,
        )

    shapes = {"A": (m, k), "B": (k, n), "X": (m, k), "W": (k, n), "C": (m, n)}
    stages = [f"{operand}_{stage}" for operand in "ABXW" for stage in ("shared", "shared_local")] + ["C_local"]
    return function(
        name,
        shapes,
        'T.func_attr({"tirx.noalias": True})',
        *(f'{s} = T.sblock_alloc_buffer({shapes[s[0]]}, scope="{s.split("_")[-1]}")' for s in stages),
        nest(
            [
                threads("i_0", m // 64, "blockIdx.y"),
                threads("j_0", n // 64, "blockIdx.x"),
                threads("i_1", 8, "threadIdx.y"),
                threads("j_1", 8, "threadIdx.x"),
            ],
            nest(["for i_2, j_2 in T.grid(8, 8)"], block("C_init", tile, "", c, "T.float32(0.0)")),
            accumulate("A", "B"),
            accumulate("X", "W"),
            copy("C_local", "C", ["for ax0, ax1 in T.grid(8, 8)"], (m, n), f"{row} + ax0", f"{column} + ax1"),
        ),
    )


def softmax(name: str, rng: random.Random) -> str:
    """Unscheduled blocks, as an operator library gives them."""
    shape = (rng.randint(1, 512), rng.randint(2, 4096))
    loops = [f"for i, k in T.grid({shape[0]}, {shape[1]})"]
    each = ['v_i, v_k = T.axis.remap("SS", [i, k])']
    across = ['v_i, v_k = T.axis.remap("SR", [i, k])']
    x, top, exp, total = "X[v_i, v_k]", "row_max[v_i]", "shifted_exp[v_i, v_k]", "row_sum[v_i]"
    return function(
        name,
        {"X": shape, "Y": shape},
        f"row_max = T.sblock_alloc_buffer(({shape[0]},))",
        f"shifted_exp = T.sblock_alloc_buffer({shape})",
        f"row_sum = T.sblock_alloc_buffer(({shape[0]},))",
        nest(loops, block("row_max", across, x, top, f"T.max({top}, {x})", init='"-inf"')),
        nest(loops, block("shifted_exp", each, f"{x}, {top}", exp, f"T.exp({x} - {top})")),
        nest(loops, block("row_sum", across, exp, total, f"{total} + {exp}", init="0.0")),
        nest(loops, block("normalize", each, f"{exp}, {total}", "Y[v_i, v_k]", f"{exp} / {total}")),
    )


def convolution(name: str, rng: random.Random) -> str:
    """Loops with a padded temporary, as just before flattening."""
    channels, filters, side = 8 * rng.randint(1, 16), 8 * rng.randint(1, 16), 4 * rng.randint(2, 14)
    wide = side + 2
    c, h, w = f"c_h_w_fused // {wide * wide}", f"c_h_w_fused % {wide * wide} // {wide}", f"c_h_w_fused % {wide}"
    inside = f"1 <= {h} and {h} < {side + 1} and 1 <= {w} and {w} < {side + 1}"
    out = "Out[f_outer * 8 + f_inner, y, x_outer * 4 + x_inner]"
    product = "padded[rc, y + ry, x_outer * 4 + x_inner + rx] * W[f_outer * 8 + f_inner, rc, ry, rx]"
    return function(
        name,
        {"Data": (channels, side, side), "W": (filters, channels, 3, 3), "Out": (filters, side, side)},
        f"padded = T.alloc_buffer({(channels, wide, wide)})",
        nest(
            [f"for c_h_w_fused in T.parallel({channels * wide * wide})"],
            f"padded[{c}, {h}, {w}] = T.if_then_else({inside}, Data[{c}, {h} - 1, {w} - 1], T.float32(0.0))",
        ),
        nest(
            [f"for f_outer in T.parallel({filters // 8})", f"for y, x_outer in T.grid({side}, {side // 4})"],
            nest(["for f_inner, x_inner in T.grid(8, 4)"], f"{out} = T.float32(0.0)"),
            nest(
                [f"for rc, ry, rx, f_inner in T.grid({channels}, 3, 3, 8)", "for x_inner in T.vectorized(4)"],
                f"{out} = {out} + {product}",
            ),
        ),
    )


def unrolled_stencil(name: str, rng: random.Random) -> str:
    """A ragged GPU kernel of long expressions."""
    rows, columns, radius = rng.randint(20, 900), rng.randint(40, 900), rng.randint(1, 2)
    y, x = "blockIdx_y * 8 + threadIdx_y", "blockIdx_x * 32 + threadIdx_x"
    taps = range(2 * radius + 1)
    terms = (f"In[{y} + {dy}, {x} + {dx}] * T.float32({rng.randint(1, 64) / 64})" for dy in taps for dx in taps)
    launches = {"blockIdx.y": -(-rows // 8), "blockIdx.x": -(-columns // 32), "threadIdx.y": 8, "threadIdx.x": 32}
    return function(
        name,
        {"In": (rows + 2 * radius, columns + 2 * radius), "Out": (rows, columns)},
        *(f'{tag.replace(".", "_")} = T.launch_thread("{tag}", {extent})' for tag, extent in launches.items()),
        nest([f"if {y} < {rows} and {x} < {columns}"], f"Out[{y}, {x}] = {' + '.join(terms)}"),
    )


def one_kernel() -> str:
    return module([tiled_gemm("main", random.Random(0))])


def varied_module(size: int) -> str:
    """At least `size` bytes. A smaller module is the start of a larger one."""
    rng = random.Random(1)
    kinds = [tiled_gemm, softmax, convolution, unrolled_stencil]
    functions: list[str] = []
    while size > 0:
        kind = kinds[len(functions) % len(kinds)]
        functions.append(kind(f"{kind.__name__}_{len(functions)}", rng))
        size -= len(indent(functions[-1], "    "))
    return module(functions)


def copies(dump: str, count: int) -> str:
    """A module that TVM printed, with each of its functions so many times."""
    header, members = dump.split("class Module:\n")
    renamed = (re.sub(r"(?m)^(    def \w+)", rf"\1_copy{i}", members) for i in range(count))
    return f"{header}class Module:\n" + "".join(renamed)


def kernel(name: str, *body: str) -> str:
    return function(name, {"A": (32, 64), "B": (32, 64)}, 't = T.launch_thread("threadIdx.x", 32)', *body)


def many_functions(count: int) -> str:
    return module([kernel(f"f{i}", f"B[t, {i % 64}] = A[t, 0] + T.float32({i})") for i in range(count)])


def many_statements(count: int) -> str:
    return module([kernel("main", *(f"B[t, {i % 64}] = A[t, {i % 61}] + T.float32({i})" for i in range(count)))])


def many_buffers(count: int) -> str:
    lines = (
        f'b{i} = T.alloc_buffer((2, 2), scope="local")\nb{i}[1, 1] = A[t, {i % 61}]\nB[t, {i % 64}] = b{i}[1, 1]'
        for i in range(count)
    )
    return module([kernel("main", *lines)])


def chained_lets(count: int) -> str:
    lets = (f"x{i}: T.let[T.int32] = (x{i - 1} * 3 + x{max(i - 2, 0)} + {i % 7}) % 61" for i in range(1, count))
    return module([kernel("main", "x0: T.let[T.int32] = t", *lets, f"B[t, 0] = A[t, x{count - 1}]")])


def edited_texts(lines: int) -> dict[str, str]:
    """Each has at least so many lines, and ends in a store."""
    varied = varied_module(200 * lines)
    end = varied.index("\n    @T.prim_func", len("".join(varied.splitlines(keepends=True)[:lines])))
    return {"many functions": varied[:end], "one function": many_statements(lines)}


GROWING: dict[str, Callable[[int], str]] = {
    "functions": many_functions,
    "statements": many_statements,
    "buffers": many_buffers,
    "chained lets": chained_lets,
}


def plain_gemm(n: int) -> str:
    loops = nest(
        [f"for i, j in T.grid({n}, {n})"],
        "C[i, j] = T.float32(0.0)",
        nest([f"for k in range({n})"], "C[i, j] = C[i, j] + A[i, k] * B[k, j]"),
    )
    fill = nest([f"for i, j in T.grid({n}, {n})"], 'A[i, j] = T.Cast("float32", i - j)', "B[i, j] = A[i, j] * A[i, j]")
    return module([function("main", dict.fromkeys("ABC", (n, n)), fill, loops)])


def matmul(n: int, dtype: str, terms: int | None = None) -> str:
    """Sums the first `terms` products of each element, or all of them, in float32."""
    operand = f'T.Buffer(({n}, {n}), "{dtype}")'
    return f"""@T.prim_func
def main(A: {operand}, B: {operand}, C: T.Buffer(({n}, {n}), "float32")):
    for i, j in T.grid({n}, {n}):
        C[i, j] = T.float32(0)
        for k in range({terms or n}):
            C[i, j] += T.Cast("float32", A[i, k]) * T.Cast("float32", B[k, j])
"""


def plain_gemm_in_c(n: int) -> str:
    """The same loops as `plain_gemm`."""
    return f"""float A[{n}][{n}], B[{n}][{n}], C[{n}][{n}];
int main(void) {{
  for (int i = 0; i < {n}; ++i)
    for (int j = 0; j < {n}; ++j) A[i][j] = (float)(i - j), B[i][j] = A[i][j] * A[i][j];
  for (int i = 0; i < {n}; ++i)
    for (int j = 0; j < {n}; ++j) {{
      C[i][j] = 0;
      for (int k = 0; k < {n}; ++k) C[i][j] = C[i][j] + A[i][k] * B[k][j];
    }}
  return 0;
}}
"""
