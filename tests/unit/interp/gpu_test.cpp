#include "running.h"

namespace tirflat {
namespace {

const RunOptions kRaces{.checkRaces = true};

/// Asymmetric small integers.
Array pattern(DType type, int rows, int columns, int seed) {
  Array array = Array::zeros(type, {rows, columns});
  for (int i = 0; i < rows * columns; ++i) array.setInteger(i, (i * seed + i / 5 + i / columns) % 7 - 3);
  return array;
}

/// Runs a kernel on A, of m x k, and B, of k x n, and says how it differs from their product.
std::string checkProduct(std::string_view type, std::string_view sumType, int m, int n, int k, std::string_view body) {
  const std::string text = functionText(concat("A: T.Buffer((", m, ", ", k, "), '", type, "'), B: T.Buffer((", k, ", ",
                                               n, "), '", type, "'), C: T.Buffer((", m, ", ", n, "), '", sumType, "')"),
                                        body);
  const Array a = pattern(arrayTypeOf(*parseDType(type)), m, k, 3);
  const Array b = pattern(a.dtype, k, n, 5);
  std::string expected;
  for (int i = 0; i < m * n; ++i) {
    int64_t sum = 0;
    for (int r = 0; r < k; ++r) sum += a.integer(i / n * k + r) * b.integer(r * n + i % n);
    append(expected, i == 0 ? "" : " ", sum);
  }
  const std::string result = resultOf(text, kRaces, {{"A", a, ""}, {"B", b, ""}});
  return result == expected ? "right" : result;
}

}  // namespace

TEST_CASE("threads run in lockstep, through branches and uneven loops", "[interp]") {
  CHECK(filled(4, R"(
    t = T.launch_thread("threadIdx.x", 4)
    S = T.decl_buffer((4,), "int32", scope="shared")
    L = T.decl_buffer((1,), "int32", scope="local")
    S[t] = t * 100
    L[0] = S[3 - t]
    for i in range(t + 1):
      if i == 1:
        continue
      if i == 3:
        break
      L[0] = L[0] + 1
    if t == 1:
      return 0
    O[t] = L[0])") == "301 unset 102 2");
}

TEST_CASE("a tag counts for the whole kernel, and names the same thread each time", "[interp]") {
  CHECK(filled(6, R"(
    L = T.alloc_buffer((1,), "int32", scope="local")
    for b in T.thread_binding(2, thread="blockIdx.x"):
      L[0] = b * 100
      for t in T.thread_binding(2, thread="threadIdx.x"):
        L[0] = L[0] + t + 1
      for u in T.thread_binding(3, thread="threadIdx.x"):
        O[b * 3 + u] = L[0])") == "1 2 0 101 102 100");
}

TEST_CASE("local memory is private to the virtual threads that are open at all its uses", "[interp]") {
  CHECK(filled(4, R"(
    scratch = T.alloc_buffer((1,), "int32", scope="local")
    both = T.alloc_buffer((2,), "int32", scope="local")
    for t in T.thread_binding(2, thread="threadIdx.x"):
      for v in T.thread_binding(2, thread="vthread.x"):
        scratch[0] = t * 10 + v
        both[v] = scratch[0]
      for i in range(2):
        O[t * 2 + i] = both[i])") == "0 1 10 11");
}

TEST_CASE("a kernel sees the host's local values, and its extents may be lets within it", "[interp]") {
  CHECK(filled(3, R"(
    L = T.decl_buffer((1,), "int32", scope="local")
    L[0] = 5
    b = T.launch_thread("blockIdx.x", 1)
    two: T.int32 = 2
    three: T.int32 = two + 1
    t = T.launch_thread("threadIdx.x", three)
    O[t] = L[0] + t)") == "5 6 7");
}

TEST_CASE("a block that reduces across threads leaves its result in all of them", "[interp]") {
  const std::string scope = GENERATE("local", "shared");
  CHECK(filled(6, concat(R"(
    sums = T.alloc_buffer((2,), "int32", scope=")",
                         scope, R"(")
    for y in T.thread_binding(2, thread="threadIdx.y"):
      for x in T.thread_binding(3, thread="threadIdx.x"):
        for k in range(2):
          with T.block("sum"):
            vy = T.axis.spatial(2, y)
            vk = T.axis.reduce(6, k * 3 + x)
            with T.init():
              sums[vy] = 0
            sums[vy] = sums[vy] + vk + vy
        O[y * 3 + x] = sums[y])")) == "15 15 15 21 21 21");
}

TEST_CASE("the blocks of a lowered reduction stay in lockstep", "[interp]") {
  CHECK(filled(4, R"(
    own = T.alloc_buffer((1,), "int32", scope="local")
    for x in T.thread_binding(4, thread="threadIdx.x"):
      own[0] = 0
      for k in range(2):
        with T.block("in_thread"):
          vk = T.axis.reduce(8, k * 4 + x)
          own[0] = own[0] + vk
      with T.block("cross_thread"):
        vx = T.axis.reduce(4, x)
        with T.attr(T.comm_reducer(lambda a, b: a + b, [0]), "reduce_scope", 0):
          T.tvm_thread_allreduce(T.uint32(1), own[0], True, O[vx], x))") == "28 28 28 28");
}

TEST_CASE("an all-reduce combines several values over the threads that it names", "[interp]") {
  CHECK(filled(6, R"(
    y = T.launch_thread("threadIdx.y", 2)
    x = T.launch_thread("threadIdx.x", 3)
    R = T.decl_buffer((2,), "int32", scope="local")
    with T.attr(T.comm_reducer(lambda a, b, c, d: (a + c, T.max(b, d)), [0, -1]), "reduce_scope", 0):
      T.tvm_thread_allreduce(T.uint32(2), x + 1, x + y * 5, x + y != 3, R[0], R[1], x)
    O[y * 3 + x] = R[0] * 10 + R[1])") == "62 62 62 36 36 36");
}

TEST_CASE("an all-reduce takes the threads that reach it, whichever comes first", "[interp]") {
  CHECK(filled(2, R"(
    y = T.launch_thread("threadIdx.y", 3)
    x = T.launch_thread("threadIdx.x", 2)
    R = T.decl_buffer((1,), "int32", scope="local")
    if x + y > 0:
      with T.attr(T.comm_reducer(lambda a, b: a + b, [0]), "reduce_scope", 0):
        T.tvm_thread_allreduce(T.uint32(1), 10, True, R[0], y)
      O[x] = R[0])") == "20 30");
}

TEST_CASE("shuffles stay within their segment, and need the lanes of their mask", "[interp]") {
  const auto shuffled = [](std::string_view kind, std::string_view guard = "t < 8") {
    return filled(8, concat("\n  t = T.launch_thread('threadIdx.x', 8)\n  if ", guard,
                            ":\n    O[t] = T.tvm_warp_shuffle", kind, "(T.uint32(255), t, 1, 4, 32)"));
  };
  CHECK(shuffled("") == "1 1 1 1 5 5 5 5");
  CHECK(shuffled("_up") == "0 0 1 2 4 4 5 6");
  CHECK(shuffled("_down") == "1 2 3 3 5 6 7 7");
  CHECK(shuffled("_xor") == "1 0 3 2 5 4 7 6");
  CHECK(contains(shuffled("_down", "t < 6"), "names lane 6, which does not reach it"));
}

TEST_CASE("atomic additions all count, and do not race", "[interp]") {
  CHECK(filled(1, R"(
    t = T.launch_thread("threadIdx.x", 40)
    S = T.decl_buffer((1,), "int32", scope="shared")
    S[0] = 0
    T.tvm_storage_sync("shared")
    T.atomic_add(T.address_of(S[0]), t)
    T.tvm_storage_sync("shared")
    O[0] = S[0])",
               kRaces) == "780");
}

TEST_CASE("races are found exactly where a barrier is missing", "[interp]") {
  constexpr std::string_view kBody = R"(
    t = T.launch_thread("threadIdx.x", 64)
    for i in range(2):
      S = T.decl_buffer((64,), "int32", scope="shared")
      S[t] = t + i
      T.tvm_storage_sync("shared")  # filled
      O[0] = S[63 - t] + t
      T.tvm_storage_sync("shared")  # read)";
  constexpr std::string_view kFilled = R"(T.tvm_storage_sync("shared")  # filled)";
  const auto check = [](const std::string& body) { return filled(1, body, kRaces); };
  CHECK(check(std::string(kBody)) == "64");
  CHECK(contains(check(replaced(kBody, kFilled, "")), "thread 0 reads S[63]"));
  CHECK(contains(check(replaced(kBody, R"(T.tvm_storage_sync("shared")  # read)", "")), "thread 0 writes S[0]"));
  CHECK(contains(check(replaced(kBody, "S[t] =", "S[t // 2] =")), "thread 1 writes S[0]"));
  CHECK(contains(check(replaced(kBody, kFilled, concat("if t < 32:\n        ", kFilled))),
                 "thread 32 of the block does not reach"));

  const std::string byWarp = replaced(kBody, kFilled, R"(T.tvm_storage_sync("warp"))");
  CHECK(contains(check(byWarp), "race"));
  CHECK(check(replaced(byWarp, "S[63 - t] + t", "S[t // 32 * 32] * 0")) == "0");

  // Threads may write one value together, and then read what they wrote themselves.
  const std::string together = replaced(replaced(kBody, kFilled, ""), "S[t] = t + i", "S[t % 2] = i");
  CHECK(check(replaced(together, "S[63 - t] + t", "S[t % 2]")) == "1");
  CHECK(contains(check(replaced(together, "S[63 - t] + t", "S[1 - t % 2]")), "race"));
}

TEST_CASE("WMMA calls multiply whole fragments, once for each warp", "[interp]") {
  constexpr std::string_view kBody = R"(
    w = T.launch_thread("threadIdx.y", 2)
    t = T.launch_thread("threadIdx.x", 32)
    a = T.decl_buffer((512,), "float16", scope="wmma.matrix_a")
    b = T.decl_buffer((128,), "float16", scope="wmma.matrix_b")
    c = T.decl_buffer((256,), "float32", scope="wmma.accumulator")
    turned = T.decl_buffer((16, 32), "float16", scope="shared")
    for j in range(8):
      turned[w * 8 + j, t] = B[t, w * 8 + j]
    T.tvm_storage_sync("shared")
    T.tvm_fill_fragment(c.data, 32, 8, 16, 0, T.float32(0))
    for k in range(2):
      T.tvm_load_matrix_sync(a.data, 32, 8, 16, 0, T.address_of(A[0, k * 16]), 32, "row_major")
      T.tvm_load_matrix_sync(b.data, 32, 8, 16, 0, T.address_of(turned[w * 8, k * 16]), 32, "col_major")
      T.tvm_mma_sync(c.data, 0, a.data, 0, b.data, 0, c.data, 0)
    T.tvm_store_matrix_sync(c.data, 32, 8, 16, 0, T.address_of(C[0, w * 8]), 16, "row_major"))";
  const auto with = [&](std::string_view from, std::string_view to) {
    return checkProduct("float16", "float32", 32, 16, 32, replaced(kBody, from, to));
  };
  CHECK(with("", "") == "right");
  CHECK(contains(with("A[0, k * 16]", "A[0, t // 16 * 16]"), "differs between lanes 0 and 16"));
  CHECK(contains(with("A[0, k * 16]", "A[0, 4]"), "multiple of 16 bytes, but it is at byte 8"));
  CHECK(contains(with("16]), 32,", "16]), 20,"), "but it is 20 elements of float16"));
  CHECK(contains(with("range(2)", "range(2 - t // 20)"), "only 20 reach it"));
  CHECK(contains(with("c.data, 0, a.data, 0", "c.data, 0, a.data, 1"), "out of bounds"));
  CHECK(contains(with("b.data, 32, 8, 16", "b.data, 8, 8, 16"), "but its fragments are 8x8x16"));
  CHECK(contains(with("T.tvm_storage_sync(\"shared\")", ""), "race on shared memory: warp 0 reads"));
}

TEST_CASE("the two one-bit products count different bits", "[interp]") {
  constexpr std::string_view kBody = R"(
    t = T.launch_thread("threadIdx.x", 32)
    X = T.decl_buffer((2, 8, 128), "int1", scope="shared")
    Y = T.decl_buffer((64,), "int32", scope="shared")
    a = T.decl_buffer((1024,), "int1", scope="wmma.matrix_a")
    b = T.decl_buffer((1024,), "int1", scope="wmma.matrix_b")
    c = T.decl_buffer((64,), "int32", scope="wmma.accumulator")
    for side, i, k in T.grid(2, 8, 128):
      X[side, i, k] = T.Cast("int1", k < 10 + side * 25)
    T.tvm_fill_fragment(c.data, 8, 8, 128, 0, 0)
    T.tvm_load_matrix_sync(a.data, 8, 8, 128, 0, T.address_of(X[0, 0, 0]), 128, "row_major")
    T.tvm_load_matrix_sync(b.data, 8, 8, 128, 0, T.address_of(X[1, 0, 0]), 128, "col_major")
    T.tvm_bmma_sync(c.data, 0, a.data, 0, b.data, 0, c.data, 0)
    T.tvm_store_matrix_sync(c.data, 8, 8, 128, 0, Y.data, 8, "row_major")
    O[0] = Y[63])";
  CHECK(filled(1, kBody) == "25");
  CHECK(filled(1, replaced(kBody, "tvm_bmma_sync", "and_bmma_sync")) == "10");
}

// The registers are filled by the formulas of the PTX manual, with g for its groupID and q for its threadID_in_group.
TEST_CASE("mma takes its operands in the layouts of PTX", "[interp]") {
  struct Case {
    std::string_view type, sumType;
    int k;
    std::string_view aRow, aColumn, bRow;
  };
  const Case cases[] = {
      {"float16", "float32", 16, "g + i % 4 // 2 * 8", "q * 2 + i % 2 + i // 4 * 8", "q * 2 + i % 2 + i // 2 * 8"},
      {"bfloat16", "float32", 8, "g + i // 2 * 8", "q * 2 + i % 2", "q * 2 + i"},
      {"int8", "int32", 32, "g + i % 8 // 4 * 8", "q * 4 + i % 4 + i // 8 * 16", "q * 4 + i % 4 + i // 4 * 16"},
      {"int8", "int32", 16, "g + i // 4 * 8", "q * 4 + i % 4", "q * 4 + i"},
      {"int4", "int32", 32, "g + i // 8 * 8", "q * 8 + i % 8", "q * 8 + i"},
  };
  for (const auto& [type, sumType, k, aRow, aColumn, bRow] : cases) {
    const std::string body = concat(R"(
    t = T.launch_thread("threadIdx.x", 32)
    g: T.int32 = t // 4
    q: T.int32 = t % 4
    a = T.decl_buffer((16,), ')",
                                    type, R"(', scope="local")
    b = T.decl_buffer((8,), ')",
                                    type, R"(', scope="local")
    c = T.decl_buffer((4,), ')",
                                    sumType, R"(', scope="local")
    for i in range()",
                                    k / 2, "):\n      a[i] = A[", aRow, ", ", aColumn, R"(]
    for i in range()",
                                    k / 4, "):\n      b[i] = B[", bRow, R"(, g]
    T.mma_fill(')",
                                    sumType, R"(', 4, c.data, 0)
    T.ptx_mma(')",
                                    sumType, "', 'm16n8k", k, "', 'row', 'col', '", type, "', '", type, "', '", sumType,
                                    R"(', a.data, 0, b.data, 0, c.data, 0, False)
    for i in range(4):
      C[g + i // 2 * 8, q * 2 + i % 2] = c[i])");
    INFO(body);
    CHECK(checkProduct(type, sumType, 16, 8, k, body) == "right");
  }
}

TEST_CASE("cp.async, ldmatrix and mma make a product, if each copy is waited for", "[interp]") {
  constexpr std::string_view kBody = R"(
    t = T.launch_thread("threadIdx.x", 32)
    S = T.decl_buffer((512,), "float16", scope="shared")
    a = T.decl_buffer((8,), "float16", scope="local")
    b = T.decl_buffer((8,), "float16", scope="local")
    c = T.decl_buffer((8,), "float32", scope="local")
    T.ptx_cp_async("float16", S.data, t * 8, A.data, t * 8, 16)
    T.ptx_commit_group()
    T.ptx_cp_async("float16", S.data, 256 + t * 8, B.data, t * 8, 16)
    T.ptx_commit_group()
    T.ptx_wait_group(1)
    T.tvm_storage_sync("shared")
    T.ptx_ldmatrix("float16", False, 4, ".b16", a.data, 0, S.data, t % 16 * 16 + t // 16 * 8)
    T.ptx_wait_group(0)
    T.tvm_storage_sync("warp")
    T.ptx_ldmatrix("float16", True, 4, ".b16", b.data, 0, S.data, 256 + t % 16 * 16 + t // 16 * 8)
    T.mma_fill("float32", 8, c.data, 0)
    for j in range(2):
      T.ptx_mma("float32", "m16n8k16", "row", "col", "fp16", "fp16", "fp32", a.data, 0, b.data, j * 4, c.data, j * 4, False)
    T.mma_store("float32", 16, 16, C.data, c.data, 0, 16))";
  const auto with = [&](std::string_view from, std::string_view to) {
    return checkProduct("float16", "float32", 16, 16, 16, replaced(kBody, from, to));
  };
  CHECK(with("", "") == "right");
  CHECK(contains(with("wait_group(1)", "wait_group(2)"), "touches element 0 of S before a T.ptx_wait_group"));
  CHECK(contains(with("wait_group(0)", "wait_group(1)"), "touches element 256 of S"));
  CHECK(contains(with("T.tvm_storage_sync(\"warp\")", ""), "race"));
  CHECK(contains(with("A.data, t * 8", "A.data, t * 4"), "multiple of 16 bytes"));
  CHECK(with("A.data, t * 8, 16", "A.data, 9999, 16, t < 0").starts_with("0 0 0"));
}

}  // namespace tirflat
