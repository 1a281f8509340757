"""Prints a matmul, given its type, m, n, k, and "nn" or "nt"."""

import sys

dtype, m, n, k, layout = sys.argv[1:]
total = "int32" if dtype == "int8" else "float32"
shape, element = (f"{n}, {k}", "j, k") if layout == "nt" else (f"{k}, {n}", "k, j")
print(f"""@T.prim_func
def product(A: T.Buffer(({m}, {k}), "{dtype}"), B: T.Buffer(({shape}), "{dtype}"), C: T.Buffer(({m}, {n}), "{total}")):
    for i, j in T.grid({m}, {n}):
        C[i, j] = T.{total}(0)
        for k in range({k}):
            C[i, j] += T.Cast("{total}", A[i, k]) * T.Cast("{total}", B[{element}])""")
