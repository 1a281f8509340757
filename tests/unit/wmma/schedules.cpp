#include "schedules.h"

#include <algorithm>
#include <array>
#include <vector>

#include "dice.h"
#include "tirflat/ir/target.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::wmma {
namespace {

/// Where an operand goes on its way from global memory to the multiply.
struct Route {
  bool shared;
  bool local;
};

/// The rows of C with the operand A, or its columns with B.
struct Side {
  std::string operand;
  /// The variable of a thread's own loop, and those of its lane, warp and block.
  std::string own, lane, warp, block;
  int lanes = 1, perThread = 1, warps = 1, blocks = 1;
  /// The side of C, which the last block may overhang.
  int size = 0;
  /// Neighbouring elements belong to neighbouring lanes.
  bool interleaved = false;
  bool sumIsContiguous = true;
  Route route{};
  int sharedPadding = 0;
  int globalPadding = 0;
  DType type;

  int perWarp() const { return lanes * perThread; }
  int perBlock() const { return perWarp() * warps; }
  bool isRagged() const { return size != perBlock() * blocks; }
  std::string inBlock(std::string_view i) const {
    return interleaved ? concat(warp, " * ", perWarp(), " + (", i, ") * ", lanes, " + ", lane)
                       : concat(warp, " * ", perWarp(), " + ", lane, " * ", perThread, " + (", i, ")");
  }
  std::string at(std::string_view i) const { return concat(block, " * ", perBlock(), " + ", inBlock(i)); }
  /// Two indices, or two extents, in the operand's order.
  template <class Own, class Sum>
  std::string pair(const Own& alongSide, const Sum& alongSum) const {
    return sumIsContiguous ? concat(alongSide, ", ", alongSum) : concat(alongSum, ", ", alongSide);
  }
};

enum class Form : uint8_t { Allocated, Realize, Block };
enum class Start : uint8_t { Zero, Constant, Matrix, Bias, AtFirstStep };
enum class Epilogue : uint8_t { Copy, BiasRelu, Cast, ScaleInPlace, Residual };
enum class Threads : uint8_t { ColumnsFirst, RowsFirst, Linear };

struct Loop {
  std::string var;
  int extent;
};

class Writer {
 public:
  explicit Writer(uint64_t seed) : dice_(seed), type_(wmmaMatmuls()[seed % wmmaMatmuls().size()]) {
    if (dice_.oneIn(3)) flaw_ = static_cast<Flaw>(1 + dice_.below(kFlawCount));
    if (flaw_ == Flaw::NarrowProduct && (type_.operand == type_.accumulator || type_.operand.bits < 8)) {
      flaw_ = Flaw::None;
    }
    form_ = dice_.pick({Form::Allocated, Form::Realize, Form::Block});
    start_ = dice_.pick({Start::Zero, Start::Zero, Start::Constant, Start::Matrix, Start::Bias, Start::AtFirstStep});
    epilogue_ = dice_.pick({Epilogue::Copy, Epilogue::Copy, Epilogue::BiasRelu, Epilogue::Cast, Epilogue::ScaleInPlace,
                            Epilogue::Residual});
    threads_ = dice_.pick({Threads::ColumnsFirst, Threads::RowsFirst, Threads::Linear});
    wide_ = dice_.oneIn(5);
    transposedResult_ = dice_.oneIn(3);
    batches_ = dice_.pick({1, 1, 2});
    barriers_ = seed / wmmaMatmuls().size() % 2 == 1;
    chooseTiles();
    chooseOperands();
  }

  GeneratedSchedule write() {
    signature();
    launch();
    accumulator();
    sum();
    epilogue();
    return {text_, flaw_, barriers_, concat(type_.operand, " into ", type_.accumulator)};
  }

 private:
  void chooseTiles() {
    const MmaShape shape = type_.shapes[dice_.below(static_cast<int>(type_.shapes.size()))];
    std::array<int, 2> tile = {shape.m, shape.n};
    std::array<int, 2> tiles = {dice_.pick({1, 1, 2, 3}), dice_.pick({1, 1, 2})};
    if (dice_.oneIn(2)) std::swap(tiles[0], tiles[1]);
    if (flaw_ == Flaw::HalfTile) tile = {type_.shapes[0].m, type_.shapes[0].n / 2};
    if (flaw_ == Flaw::HalfTile || flaw_ == Flaw::PartialWarp) tiles = {1, 1};
    const int lanes = flaw_ == Flaw::PartialWarp ? kWarpSize / 2 : kWarpSize;
    do {
      rows_.lanes = 1 << dice_.below(6);
      columns_.lanes = lanes / rows_.lanes;
    } while (columns_.lanes == 0 || tile[0] * tiles[0] % rows_.lanes != 0 || tile[1] * tiles[1] % columns_.lanes != 0);

    for (const int s : {0, 1}) {
      Side& side = s == 0 ? rows_ : columns_;
      side.perThread = tile[s] * tiles[s] / side.lanes;
      side.warps = flaw_ == Flaw::PartialWarp ? 1 : dice_.pick({1, 1, 2});
      side.blocks = dice_.pick({1, 1, 2});
      side.interleaved = dice_.oneIn(4);
      side.size = side.perBlock() * side.blocks;
      if (flaw_ == Flaw::None && side.size > tile[s] && dice_.oneIn(5)) side.size -= tile[s];
    }
    if (flaw_ == Flaw::RaggedTile) rows_.size -= 3;
    depth_ = flaw_ == Flaw::ShortSum ? shape.k / 2 : shape.k * dice_.pick({1, 1, 1, 2});
    innerSteps_ = flaw_ == Flaw::ShortSum ? 1 : dice_.pick({1, 2});
    outerSteps_ = dice_.pick({1, 2});
  }

  void chooseOperands() {
    const int bits = type_.operand.bits;
    for (Side* side : {&rows_, &columns_}) {
      side->type = type_.operand;
      side->sumIsContiguous = type_.needsContiguousK() || dice_.oneIn(2);
      side->route = {!dice_.oneIn(3), !dice_.oneIn(3)};
      side->sharedPadding = dice_.pick({0, 32, 64, 128, 128}) / bits;
    }
    if (flaw_ == Flaw::ShortSum || flaw_ == Flaw::OverwrittenSource) rows_.route = {true, true};
    if (flaw_ == Flaw::MisalignedGlobal) {
      rows_.route.shared = false;
      rows_.globalPadding = 32 / bits;
    }
    if (flaw_ == Flaw::MixedTypes) columns_.type = type_.operand == kInt8 ? kUInt8 : kInt8;
  }

  // Text.

  template <class... Parts>
  void line(const Parts&... parts) {
    append(text_, std::string(4 * indent_, ' '), parts..., '\n');
  }
  template <class... Parts>
  void open(const Parts&... parts) {
    line(parts..., ':');
    ++indent_;
  }
  std::string extent(int n) const { return wide_ ? concat("T.int64(", n, ")") : concat(n); }
  void loop(const Loop& l) {
    open("for ", l.var, " in ", dice_.oneIn(6) ? "T.unroll(" : "range(", extent(l.extent), ")");
  }

  /// The loops in any order, and sometimes split or fused. Gives the text that stands for each variable.
  std::vector<std::string> loops(const std::vector<Loop>& wanted) {
    std::vector<Loop> parts;
    std::vector<std::string> values;
    for (const Loop& l : wanted) {
      if (l.extent % 2 == 0 && l.extent > 2 && dice_.oneIn(4)) {
        parts.insert(parts.end(), {{l.var + "0", l.extent / 2}, {l.var + "1", 2}});
        values.push_back(concat("(", l.var, "0 * 2 + ", l.var, "1)"));
      } else {
        parts.push_back(l);
        values.push_back(l.var);
      }
    }
    for (size_t i = parts.size(); i > 1; --i) std::swap(parts[i - 1], parts[dice_.below(static_cast<int>(i))]);
    const bool fused = parts.size() > 1 && dice_.oneIn(4);
    for (size_t i = 0; i < parts.size() - (fused ? 2 : 0); ++i) loop(parts[i]);
    if (fused) {
      const Loop& outer = parts[parts.size() - 2];
      const Loop& inner = parts.back();
      loop({"fused", outer.extent * inner.extent});
      line(outer.var, " = fused // ", inner.extent);
      line(inner.var, " = fused % ", inner.extent);
    }
    return values;
  }

  /// One statement, after which the indentation goes back to `indent`.
  void finish(int indent, const std::string& statement) {
    if (form_ == Form::Block) open("with T.block(\"b", blocks_++, "\")");
    line(statement);
    indent_ = indent;
  }

  void guard(const Side& side, std::string_view i) {
    if (side.isRagged()) open("if T.likely(", side.at(i), " < ", side.size, ")");
  }

  // The program.

  int total() const { return depth_ * innerSteps_ * outerSteps_; }
  DType resultType() const {
    if (epilogue_ != Epilogue::Cast) return type_.accumulator;
    return type_.accumulator == kFloat32 ? kFloat16 : kFloat32;
  }
  std::string number(int value) const { return concat("T.", type_.accumulator, "(", value, ")"); }

  void signature() {
    std::string text = "def gemm(";
    const auto buffer = [&](std::string_view name, const std::string& shape, DType type) {
      append(text, name, ": T.Buffer((", batches_, ", ", shape, "), \"", type, "\"), ");
    };
    for (const Side* side : {&rows_, &columns_}) {
      const int unit = 128 / type_.operand.bits;
      const int64_t own = side->sumIsContiguous ? side->size : roundUp(side->size, unit) + side->globalPadding;
      const int64_t sum = side->sumIsContiguous ? roundUp(total(), unit) + side->globalPadding : total();
      buffer(side->operand, side->pair(own, sum), side->type);
    }
    buffer("bias", concat(columns_.size), type_.accumulator);
    buffer("D", concat(rows_.size, ", ", columns_.size), type_.accumulator);
    buffer("C", transposedResult_ ? concat(columns_.size, ", ", rows_.size) : concat(rows_.size, ", ", columns_.size),
           resultType());
    line("@T.prim_func");
    open(text.substr(0, text.size() - 2), ")");
    if (!dice_.oneIn(4)) line("T.func_attr({\"tir.noalias\": True})");
    if (form_ != Form::Block) return;
    line("acc = T.alloc_buffer(", wholeAccumulator(), ")");
    for (const Side* side : {&rows_, &columns_}) {
      if (side->route.local) line(side->operand, "_local = T.alloc_buffer(", wholeLocal(*side), ")");
    }
  }

  std::string wholeAccumulator() const {
    return concat("(", rows_.perBlock() * rows_.blocks, ", ", columns_.perBlock() * columns_.blocks, "), \"",
                  type_.accumulator, "\", scope=\"local\"");
  }
  std::string wholeLocal(const Side& side) const {
    return concat("(", side.pair(side.perBlock() * side.blocks, total()), "), \"", side.type, "\", scope=\"local\"");
  }

  void bind(std::string_view var, std::string_view tag, int count) {
    if (form_ == Form::Block) {
      open("for ", var, " in T.thread_binding(", extent(count), ", thread=\"", tag, "\")");
    } else {
      line(var, " = T.launch_thread(\"", tag, "\", ", extent(count), ")");
    }
  }

  void launch() {
    bind("batch", "blockIdx.z", batches_);
    bind("by", "blockIdx.y", rows_.blocks);
    bind("bx", "blockIdx.x", columns_.blocks);
    Side& fast = threads_ == Threads::RowsFirst ? rows_ : columns_;
    Side& slow = threads_ == Threads::RowsFirst ? columns_ : rows_;
    if (threads_ == Threads::Linear) {
      bind("t", "threadIdx.x", threadCount());
      fast.lane = concat("(t % ", fast.lanes, ")");
      slow.lane = concat("(t // ", fast.lanes, " % ", slow.lanes, ")");
      slow.warp = concat("(t // 32 % ", slow.warps, ")");
      fast.warp = concat("(t // ", 32 * slow.warps, ")");
      thread_ = "t";
      return;
    }
    bind("tz", "threadIdx.z", fast.warps);
    bind("ty", "threadIdx.y", slow.lanes * slow.warps);
    bind("tx", "threadIdx.x", fast.lanes);
    fast.lane = "tx";
    fast.warp = "tz";
    slow.lane = concat("(ty % ", slow.lanes, ")");
    slow.warp = concat("(ty // ", slow.lanes, ")");
    thread_ = concat("((tz * ", slow.lanes * slow.warps, " + ty) * ", fast.lanes, " + tx)");
  }

  int threadCount() const { return rows_.lanes * rows_.warps * columns_.lanes * columns_.warps; }
  static std::string range(const Side& side) {
    return concat(side.at("0"), ":", side.at(concat(side.perThread - 1)), " + 1");
  }
  std::string own(const Side& side, const std::string& i) const { return form_ == Form::Allocated ? i : side.at(i); }
  std::string acc(const std::string& i, const std::string& j) const {
    return concat("acc[", own(rows_, i), ", ", own(columns_, j), "]");
  }
  std::vector<std::string> elementLoops() { return loops({{"i", rows_.perThread}, {"j", columns_.perThread}}); }
  std::string matrix(const std::vector<std::string>& v) const {
    return concat("D[batch, ", rows_.at(v[0]), ", ", columns_.at(v[1]), "]");
  }
  std::string bias(const std::vector<std::string>& v) const { return concat("bias[batch, ", columns_.at(v[1]), "]"); }

  void accumulator() {
    if (form_ == Form::Allocated) {
      line("acc = T.decl_buffer((", rows_.perThread, ", ", columns_.perThread, "), \"", type_.accumulator,
           "\", scope=\"local\")");
    } else if (form_ == Form::Realize) {
      line("acc = T.Buffer(", wholeAccumulator(), ")");
      line("T.realize(acc[", range(rows_), ", ", range(columns_), "], \"local\")");
    }
    if (start_ == Start::AtFirstStep && flaw_ != Flaw::TransposedSum && flaw_ != Flaw::OneLane) return;
    const int indent = indent_;
    const auto v = elementLoops();
    std::string value = number(start_ == Start::Constant ? 3 : 0);
    if (start_ == Start::Matrix || start_ == Start::Bias) {
      guard(rows_, v[0]);
      guard(columns_, v[1]);
      value = start_ == Start::Matrix ? matrix(v) : bias(v);
    }
    finish(indent, concat(acc(v[0], v[1]), " = ", value));
  }

  void sum() {
    const int indent = indent_;
    if (dice_.oneIn(2)) {
      open("for ko in T.serial(", extent(outerSteps_), ", annotations={\"pragma_tensor_core\": 1})");
    } else {
      open("with T.attr(0, \"pragma_tensor_core\", 1)");
      loop({"ko", outerSteps_});
    }
    for (const Side* side : {&rows_, &columns_}) copyToShared(*side);
    barrier();
    const int outer = indent_;
    loop({"ki", innerSteps_});
    for (const Side* side : {&rows_, &columns_}) copyToLocal(*side);
    if (flaw_ == Flaw::OverwrittenSource) open("for again in range(2)");
    if (flaw_ == Flaw::OverwrittenSource ||
        (rows_.route.shared && rows_.route.local && innerSteps_ == 1 && dice_.oneIn(2))) {
      barrier();
      finish(indent_, concat("A_shared[0, 0] = T.Cast(\"", rows_.type, "\", 1)"));
    }
    multiply();
    indent_ = outer;
    barrier();
    indent_ = indent;
  }

  void barrier() {
    if (barriers_) line("T.tvm_storage_sync(\"shared\")");
  }

  std::string firstStep() const { return concat("ko * ", depth_ * innerSteps_, " + ki * ", depth_); }

  /// Each thread copies whole words, so that no two write one byte.
  void copyToShared(const Side& side) {
    if (!side.route.shared) return;
    const int steps = depth_ * innerSteps_;
    const int width = side.sumIsContiguous ? steps : side.perBlock();
    const int height = side.perBlock() * steps / width;
    const int chunk = std::min(32 / type_.operand.bits, width);
    line(side.operand, "_shared = T.decl_buffer((", height, ", ", width + side.sharedPadding, "), \"", side.type,
         "\", scope=\"shared\")");
    const int indent = indent_;
    loop({"c", static_cast<int>(ceilDiv(width * height, threadCount() * chunk))});
    open("for v in T.vectorized(", extent(chunk), ")");
    const std::string first = concat("(c * ", threadCount(), " + ", thread_, ") * ", chunk);
    open("if ", first, " < ", width * height);
    const std::string y = concat("(", first, " + v) // ", width);
    const std::string x = concat("(", first, " + v) % ", width);
    const std::string element = concat(side.block, " * ", side.perBlock(), " + ", side.sumIsContiguous ? y : x);
    if (side.isRagged()) open("if ", element, " < ", side.size);
    finish(indent, concat(side.operand, "_shared[", y, ", ", x, "] = ", side.operand, "[batch, ",
                          side.pair(element, concat("ko * ", steps, " + ", side.sumIsContiguous ? x : y)), "]"));
  }

  std::string inMemory(const Side& side, const std::string& i, const std::string& k) const {
    if (side.route.shared) {
      return concat(side.operand, "_shared[", side.pair(side.inBlock(i), concat("ki * ", depth_, " + ", k)), "]");
    }
    return concat(side.operand, "[batch, ", side.pair(side.at(i), concat(firstStep(), " + ", k)), "]");
  }
  std::string inLocal(const Side& side, const std::string& i, const std::string& k) const {
    return concat(side.operand, "_local[",
                  side.pair(own(side, i), form_ == Form::Allocated ? k : concat(firstStep(), " + ", k)), "]");
  }

  void copyToLocal(const Side& side) {
    if (!side.route.local) return;
    if (form_ == Form::Allocated) {
      line(side.operand, "_local = T.decl_buffer((", side.pair(side.perThread, depth_), "), \"", side.type,
           "\", scope=\"local\")");
    } else if (form_ == Form::Realize) {
      line(side.operand, "_local = T.Buffer(", wholeLocal(side), ")");
      line("T.realize(", side.operand, "_local[",
           side.pair(range(side), concat(firstStep(), ":", firstStep(), " + ", depth_)), "], \"local\")");
    }
    const int indent = indent_;
    const auto v = loops({{side.own, side.perThread}, {"k", depth_}});
    guard(side, v[0]);
    finish(indent, concat(inLocal(side, v[0], v[1]), " = ", inMemory(side, v[0], v[1])));
  }

  void multiply() {
    const int indent = indent_;
    const auto v = loops({{"i", rows_.perThread}, {"j", columns_.perThread}, {"k", depth_}});
    guard(rows_, v[0]);
    guard(columns_, v[1]);
    if (flaw_ == Flaw::OneLane) open("if ", thread_, " != 5");
    const std::string target = acc(v[0], v[1]);
    if (start_ == Start::AtFirstStep) {
      const int inner = indent_;
      open("if ", dice_.oneIn(2) ? concat(firstStep(), " + ", v[2], " == 0")
                                 : concat("ko == 0 and ki == 0 and ", v[2], " == 0"));
      finish(inner, concat(target, " = ", number(0)));
    }
    const auto widened = [&](const std::string& value, DType type) {
      return type == type_.accumulator ? value : concat("T.Cast(\"", type_.accumulator, "\", ", value, ")");
    };
    const auto factor = [&](const Side& side, const std::string& i) {
      const std::string value = side.route.local ? inLocal(side, i, v[2]) : inMemory(side, i, v[2]);
      return flaw_ == Flaw::NarrowProduct ? value : widened(value, side.type);
    };
    std::string a = factor(rows_, v[0]);
    std::string b = factor(columns_, v[1]);
    if (dice_.oneIn(2)) std::swap(a, b);
    std::string term = concat(a, " * ", b);
    if (flaw_ == Flaw::NarrowProduct) term = widened(term, type_.operand);
    std::string sum = target;
    if (flaw_ == Flaw::TransposedSum) {
      sum = acc(concat(rows_.perThread - 1, " - ", v[0]), concat(columns_.perThread - 1, " - ", v[1]));
    }
    if (dice_.oneIn(2)) std::swap(sum, term);
    finish(indent, concat(target, " = ", sum, " + ", term));
  }

  void epilogue() {
    const int indent = indent_;
    const auto guardedLoops = [&] {
      auto v = elementLoops();
      guard(rows_, v[0]);
      guard(columns_, v[1]);
      return v;
    };
    if (epilogue_ == Epilogue::ScaleInPlace) {
      const auto v = guardedLoops();
      finish(indent, concat(acc(v[0], v[1]), " = ", acc(v[0], v[1]), " * ", number(2)));
    }
    const auto v = guardedLoops();
    std::string value = acc(v[0], v[1]);
    if (epilogue_ == Epilogue::BiasRelu) value = concat("T.max(", value, " + ", bias(v), ", ", number(0), ")");
    if (epilogue_ == Epilogue::Cast) value = concat("T.Cast(\"", resultType(), "\", ", value, ")");
    if (epilogue_ == Epilogue::Residual) value = concat(matrix(v), " - ", value);
    const std::string row = rows_.at(v[0]);
    const std::string column = columns_.at(v[1]);
    finish(indent, concat("C[batch, ", transposedResult_ ? column : row, ", ", transposedResult_ ? row : column,
                          "] = ", value));
  }

  static Side side(std::string operand, std::string own, std::string block) {
    Side made;
    made.operand = std::move(operand);
    made.own = std::move(own);
    made.block = std::move(block);
    return made;
  }

  Dice dice_;
  const MmaInstruction& type_;
  Flaw flaw_ = Flaw::None;
  Form form_;
  Start start_;
  Epilogue epilogue_;
  Threads threads_;
  bool wide_, transposedResult_, barriers_;
  Side rows_ = side("A", "i", "by");
  Side columns_ = side("B", "j", "bx");
  int batches_, depth_ = 0, innerSteps_ = 0, outerSteps_ = 0;

  std::string text_;
  std::string thread_;
  int indent_ = 0;
  int blocks_ = 0;
};

}  // namespace

GeneratedSchedule generateSchedule(uint64_t seed) { return Writer(seed).write(); }

}  // namespace tirflat::wmma
