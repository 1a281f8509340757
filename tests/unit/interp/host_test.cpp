#include "running.h"

namespace tirflat {

TEST_CASE("loops step, break, continue and return", "[interp]") {
  CHECK(filled(8, R"(
    for i in range(1, 8, 3):
      O[i] = i
    for i in range(2, 8):
      if i == 4:
        continue
      if i == 6:
        break
      O[i] = -i
    O[0] = 3
    while O[0] < 50:
      O[0] = O[0] * 2
    if O[0] == 96:
      return 0
    O[6] = 1)") == "96 1 -2 -3 4 -5 unset 7");
}

TEST_CASE("a block runs its init at the start of its reduction, where its predicate holds", "[interp]") {
  CHECK(filled(3, R"(
    for i, k in T.grid(4, 3):
      with T.block("sum"):
        vi = T.axis.spatial(3, i)
        vk = T.axis.reduce((5, 8), k + 5)
        T.where(i < 3)
        with T.init():
          O[vi] = vi * 100
        O[vi] = O[vi] + vk)") == "18 118 218");
}

TEST_CASE("a view takes its geometry from the region that is realized, with its padding", "[interp]") {
  constexpr std::string_view kBody = R"(
    X = T.Buffer((20, 20), "int32")
    T.attr(X, "buffer_dim_align", T.tvm_tuple(0, 4, 3))
    T.realize(X[4:8, 10:15])
    V = T.Buffer((2, 2), "int32", strides=("pitch", 1), offset_factor=1)
    with T.attr([V, X], "buffer_bind_scope", T.tvm_tuple(5, 2, 12, 2)):
      V[1, 0] = 42
      O[0] = V.strides[0]
      O[1] = V.elem_offset
    O[2] = X[6, 12])";
  CHECK(filled(3, kBody) == "7 9 42");
  CHECK(filled(3, replaced(kBody, "X[6, 12]", "X[6, 9]")) == "X[6, 9] is out of bounds: the buffer is X[4:8, 10:15]");
  CHECK(filled(3, replaced(kBody, "V[1, 0]", "V[0, 2]")) == "V[0, 2] is out of bounds: the buffer is V[0:2, 0:2]");
  CHECK(filled(3, replaced(kBody, "(5, 2,", "(7, 2,")) == "the region 7:9 is out of bounds: dimension 0 of X is 4:8");
}

TEST_CASE("strides may be negative or zero, and an offset counts once", "[interp]") {
  CHECK(filled(4, R"(
    X = T.decl_buffer((4,), "int32", strides=[-2])
    for i in range(4):
      X[i] = i
    R = T.decl_buffer((4, 5), "int32", data=O.data, strides=[-1, 0], elem_offset=3)
    for i in range(4):
      R[i, 4] = X[i])") == "3 2 1 0");
}

TEST_CASE("views of other types see the same bits, low bits first", "[interp]") {
  CHECK(filled(4, R"(
    pool = T.decl_buffer((16,), "uint8")
    p: T.handle("int4") = T.address_of(pool[4])
    nibbles = T.decl_buffer((8,), "int4", data=p)
    words = T.decl_buffer((4,), "int32", data=pool.data)
    pairs = T.decl_buffer((4,), "int16x2", data=pool.data)
    words[1] = 0
    nibbles[1] = T.Cast("int4", -2)
    nibbles[4] = T.Cast("int4", 3)
    O[0] = words[1]
    O[1] = T.Cast("int32", pool[4])
    O[2:4] = T.Cast("int32x2", pairs[1]))") == "196832 224 224 3");
}

TEST_CASE("a lane that is off is neither read nor written", "[interp]") {
  CHECK(filled(6, R"(
    O[0:4] = T.Ramp(10, 1, 4)
    O.vstore([T.Ramp(4, 1, 4)], O.vload([T.Ramp(3, 1, 4)], predicate=T.Ramp(0, 1, 4) < 1), predicate=T.Ramp(0, 1, 4) < 1))") ==
        "10 11 12 13 13 unset");
}

TEST_CASE("a layout places elements by its digits, its offset and its swizzle", "[interp]") {
  const auto storageOf = [](std::string_view layout) {
    return resultOf(
        concat("# from tvm.tirx.layout import Axis\n", functionText(R"(O: T.Buffer((9,), "int32"))", concat(R"(
      X = T.decl_buffer((2, 4), "int32", data=O.data, layout=)",
                                                                                                            layout, R"()
      for i, j in T.grid(2, 4):
        X[i, j] = i * 4 + j)"))));
  };
  CHECK(storageOf("T.TileLayout(T.S[(2, 2, 2):(2, 4, 1)] + 1)") == "unset 0 1 4 5 2 3 6 7");
  CHECK(storageOf("T.ComposeLayout(1, 1, 1, T.TileLayout(T.S[(2, 4):(4, 1)]))") == "0 1 2 3 6 7 4 5 unset");
}

TEST_CASE("constant data is read", "[interp]") {
  CHECK(filled(3, R"(
    p = T.allocate_const([7, -8, 9], "int16", [3])
    K = T.Buffer((3,), "int16", data=p)
    for i in range(3):
      O[i] = T.Cast("int32", K[2 - i]))") == "9 -8 7");
}

TEST_CASE("functions call each other with numbers and pointers", "[interp]") {
  constexpr std::string_view kModule = R"(
@I.ir_module
class Module:
  @T.prim_func(private=True)
  def clamp(x: T.int32) -> T.int32:
    if x > 2:
      return 2
    return x
  @T.prim_func(private=True)
  def fill(p: T.handle("int32"), n: T.int32):
    X = T.decl_buffer((n,), "int32", data=p)
    for i in range(n):
      X[i] = Module.clamp(i)
  @T.prim_func
  def main(O: T.Buffer((5,), "int32")) -> T.int32:
    Module.fill(T.address_of(O[1]), 4)
    return O[2] + 10
)";
  CHECK(resultOf(kModule) == "unset 0 1 2 2; 11");
  CHECK(resultOf(replaced(kModule, "O[1]), 4", "O[1]), 5")) ==
        "X[4] is out of bounds: it reaches element 5 of O, which has 5, at i = 4");
  CHECK(resultOf(replaced(kModule, "return 2", "return Module.clamp(x - 1)")) ==
        "'clamp' calls itself, which cannot be run");
}

TEST_CASE("addresses in a tagged memory need its description", "[interp]") {
  constexpr std::string_view kBody = R"(
    p: T.handle("int32", "local.spad") = T.reinterpret("handle", T.uint64(4096))
    q: T.handle("int32", "local.spad") = T.reinterpret("handle", T.uint64(4104))
    X = T.decl_buffer((4,), "int32", data=p, scope="local.spad")
    Y = T.decl_buffer((4,), "int32", data=q, scope="local.spad")
    X[3] = 5
    O[0] = Y[1])";
  const RunOptions options{.memories = {{.scope = "local.spad", .capacityBits = 128, .headAddress = 4096}}};
  CHECK(filled(1, kBody, options) == "5");
  CHECK(contains(filled(1, replaced(kBody, "Y[1]", "Y[2]"), options), "out of bounds"));
  CHECK(contains(filled(1, kBody), "must be given with --config"));
}

TEST_CASE("memory is unset whenever it is allocated anew", "[interp]") {
  constexpr std::string_view kBody = R"(
    for i in range(2):
      X = T.decl_buffer((1,), "int32")
      if i == 0:
        X[0] = 7
      O[i] = X[0])";
  CHECK(filled(2, kBody) == "X[0] is read before it is set, at i = 1");
  CHECK(filled(2, kBody, {.allowUnset = true}) == "7 0");
}

TEST_CASE("an overflow traps unless it is in data", "[interp]") {
  constexpr std::string_view kBody = R"(
    for i in range(2):
      big: T.int32 = i * 65536
      square: T.int32 = big * big
      O[i] = square)";
  CHECK(filled(2, kBody).starts_with("arithmetic on loop variables and sizes overflows: 65536 * 65536"));
  CHECK(filled(2, replaced(kBody, "big: T.int32 = i", "O[i] = i\n      big: T.int32 = O[i]")) == "0 0");
}

TEST_CASE("a huge buffer costs only what is touched, and the limits hold", "[interp]") {
  constexpr std::string_view kBody = R"(
    X = T.decl_buffer((1000, 100000), "int32")
    for i in range(1000):
      X[i, 99999] = i
    O[0] = X[999, 99999])";
  CHECK(filled(1, kBody, {.maxMemoryBytes = 8 << 20}) == "999");
  CHECK(contains(filled(1, kBody, {.maxMemoryBytes = 1 << 20}), "more than 1048576 bytes"));
  CHECK(contains(filled(1, kBody, {.maxSteps = 500}), "still running after 500 steps"));
}

TEST_CASE("sizes come from the arrays, and arguments that do not fit are refused", "[interp]") {
  const std::string text = functionText(R"(a: T.handle, O: T.Buffer((2,), "int64"))", R"(
    m, n = T.int64(), T.int64()
    A = T.match_buffer(a, (m * n, n + 1), "float32")
    O[0] = m
    O[1] = n)");
  const auto with = [&](DType type, std::vector<int64_t> shape, std::vector<Argument> arguments = {}) {
    arguments.push_back({"A", Array::zeros(type, std::move(shape)), ""});
    return resultOf(text, {}, arguments);
  };
  CHECK(with(kFloat32, {12, 4}) == "4 3");
  CHECK(with(kFloat32, {13, 4}) == "'m' is given no value; pass --arg m=NUMBER");
  CHECK(with(kFloat64, {12, 4}) == "'A' needs an array of float32, but is given one of float64");
  CHECK(with(kFloat32, {12, 4}, {{"m", {}, "5"}}) == "'A' has the shape (15, 4), but its array has the shape (12, 4)");
  CHECK(with(kFloat32, {12, 4}, {{"m", {}, "1.5"}}) == "'m' has type int64, which cannot hold '1.5'");
}

TEST_CASE("run reads and saves arrays", "[interp]") {
  const std::string text = functionText(R"(A: T.Buffer((2,), "int4"), B: T.Buffer((3,), "bfloat16"), x: T.float32)", R"(
    for i in range(2):
      B[i] = T.Cast("bfloat16", T.Cast("float32", A[i]) * x))");
  Array input = Array::zeros(kInt8, {2});
  input.setInteger(0, -8);
  input.setInteger(1, 7);
  const TempFolder folder;
  const std::string given = "--arg=A=" + folder.write("a.npy", writeNpy(input));

  CHECK(runTool({"run", "-", given, "--arg=x=0.5"}, text).out == "B: float32 (3,) = -4 3.5 unset\n");
  const ToolResult saved = runTool({"run", "-", given, "--arg=x=37", "--save=B=" + folder.path("b.npy")}, text);
  CHECK(saved.status == 0);
  CHECK(contains(saved.err, "1 of the 3 elements of 'B' were never set"));
  CHECK(readNpy(readText(folder.path("b.npy"))).real(1) == 260);

  CHECK(runTool({"run", "-", "--arg=x"}, text).status == kExitUsage);
  CHECK(runTool({"run", "-", "--arg=x=1", "--arg=x=2"}, text).status == kExitUsage);
  CHECK(contains(runTool({"run", "-", "--save=C=c.npy"}, text).err, "it has A and B"));
  CHECK(contains(runTool({"run", "-", "--arg=A=" + folder.write("a.txt", "1 2")}, text).err, "a.txt': this is not"));
}

}  // namespace tirflat
