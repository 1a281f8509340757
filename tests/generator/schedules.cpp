// A tree of operators over matrices. Each loop cuts the region that is left into tiles, and an operand is computed
// under any of those loops, for the part of it that the tile needs.

#include <array>

#include "writer.h"

namespace tirflat {
namespace {

struct Size {
  std::string text;
  /// 0 if it is symbolic.
  int known = 0;

  Size(int value = 1) : text(concat(value)), known(value) {}
  explicit Size(std::string symbolic) : text(std::move(symbolic)) {}

  Size scaled(int factor, int more) const {
    if (known > 0) return known * factor + more;
    return factor == 1 && more == 0 ? *this : Size(concat('(', text, " * ", factor, " + ", more, ')'));
  }
  Size tiles(int tile) const {
    if (known > 0) return (known + tile - 1) / tile;
    return tile == 1 ? *this : Size(concat("((", text, " + ", tile - 1, ") // ", tile, ')'));
  }
};

struct Range {
  std::string min = "0";
  Size extent;
  /// Where the range may reach too far, what its coordinate must stay below.
  Texts limits;
  bool mayBeNegative = false;
};

/// Two spatial axes, and one that is reduced.
using Region = std::array<Range, 3>;
constexpr int kReduced = 2;

/// `axis * stride + tap - pad`, for the taps from 0 to `halo`.
struct Subscript {
  int axis = 0, stride = 1, halo = 0, pad = 0;
};

struct Tensor {
  std::string name;
  std::array<Size, 2> shape;
  std::string scope = "global";
};

struct Operand {
  Tensor tensor;
  std::array<Subscript, 2> subscripts;
};

/// What is left to write of one operator.
struct Nest {
  Tensor target;
  Size depth;
  /// In these, `$0` to `$2` stand for the coordinates, and `$` for the target's element.
  std::string init, update;
  Region region;
  /// Operands that no loop has taken yet.
  std::vector<Operand> pending;
  Texts guards;
  std::string annotations;
  /// While all threads of a block still run together: how many there are, and the region of them all.
  int rows = 0, columns = 0;
  Region ofBlock;
  bool isInKernel = false;
  bool hasStartedReducing = false;
  /// The threads that share the reduction, if they do.
  int reducingThreads = 0;
};

class ScheduleWriter : Writer {
 public:
  explicit ScheduleWriter(int seed) : Writer(seed) {}

  Generated program() {
    result_.hasThreads = !oneIn(3);
    for (const char* name : {"m", "n"}) result_.arguments.push_back({name, std::nullopt, concat(between(1, 9))});
    const Tensor output{"Out", {size(), size()}};
    declareParameter(output, type_);
    compute(output, whole(output));
    if (oneIn(6)) {
      Nest inPlace = whole(output);
      inPlace.target = output;
      inPlace.update = concat("T.max($, ", read(inPlace, 0, 1), ')');
      schedule(inPlace);
    }
    const std::string index = isSymbolic_ && oneIn(3) ? "int64" : "int32";
    result_.functions = function({parameters_, "m: T.", index, ", n: T.", index});
    return result_;
  }

 private:
  Size size() {
    return isSymbolic_ && oneIn(2) ? Size(pick({"m", "n"})) : Size(pick({1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 12}));
  }
  static std::string shapeOf(const Tensor& tensor) {
    return concat('(', tensor.shape[0].text, ", ", tensor.shape[1].text, ')');
  }
  static Nest whole(const Tensor& tensor) {
    return {.region = {{{.extent = tensor.shape[0]}, {.extent = tensor.shape[1]}}}};
  }
  std::string literal(int value) const { return concat("T.", type_, '(', value, ')'); }

  void declareParameter(const Tensor& tensor, const std::string& type) {
    append(parameters_, tensor.name, "_handle: T.handle, ");
    const Text strides = oneIn(40) ? Text{", strides=('", tensor.name, "_stride', 1)"} : "";
    result_.isPortable &= strides.empty();
    declare(
        {tensor.name, " = T.match_buffer(", tensor.name, "_handle, ", shapeOf(tensor), ", '", type, "'", strides, ')'});
  }

  void allocate(const Tensor& tensor) {
    declare({tensor.name, " = T.alloc_buffer(", shapeOf(tensor), ", '", type_, "', scope='", tensor.scope, "')"});
  }

  // Operators.

  /// Gives the value of a new operand, which is an input or joins those that have to be computed.
  std::string read(Nest& nest, int first, int second) {
    if (oneIn(4)) std::swap(first, second);
    const bool isInput = operators_ <= 0 || oneIn(4);
    Operand operand{{fresh(isInput ? "In" : "Mid")}, {{{first}, {second}}}};
    for (int d = 0; d < 2; ++d) {
      Subscript& subscript = operand.subscripts[d];
      if (oneIn(10)) subscript.stride = 2;
      if (oneIn(6)) subscript.halo = between(1, 2);
      if (oneIn(10)) subscript.pad = 1;
      const Size& extent = subscript.axis == kReduced ? nest.depth : nest.target.shape[subscript.axis];
      operand.tensor.shape[d] = extent.scaled(subscript.stride, subscript.halo);
    }
    const std::string& type = isInput ? inputType_ : type_;
    isInput ? declareParameter(operand.tensor, type) : nest.pending.push_back(operand);
    operators_ -= !isInput;

    const auto tap = [&](bool isLast) {
      Texts indices, guards;
      for (const Subscript& s : operand.subscripts) {
        const int offset = (isLast ? s.halo : 0) - s.pad;
        indices.push_back(Text{'$', s.axis, s.stride > 1 ? " * 2" : "", offset != 0 ? concat(" + ", offset) : ""});
        if (offset < 0) guards.push_back(concat('$', s.axis, " > 0"));
      }
      std::string value = concat(operand.tensor.name, '[', joined(indices), ']');
      if (!guards.empty())
        value = concat("T.if_then_else(", joined(guards, " and "), ", ", value, ", T.", type, "(0))");
      return type == type_ ? value : concat("T.Cast('", type_, "', ", value, ')');
    };
    return tap(false) == tap(true) ? tap(false) : concat('(', tap(false), " - ", tap(true), ')');
  }

  void chooseOperator(Nest& nest) {
    const bool reduces = reductions_ > 0 && oneIn(nest.target.name == "Out" ? 2 : 4);
    if (!reduces) {
      nest.update = read(nest, 0, 1);
      if (oneIn(3)) nest.update = Text{nest.update, " + ", oneIn(2) ? read(nest, 0, 1) : literal(1)};
      return;
    }
    --reductions_;
    nest.region[kReduced].extent = nest.depth = size();
    const Text term{read(nest, 0, kReduced), (isPlain_ && !isSymbolic_) || oneIn(3) ? " * " : " - ",
                    read(nest, kReduced, 1)};
    const bool isSum = !oneIn(4);
    nest.init = literal(isSum ? 0 : -100);
    nest.update = isSum ? concat("$ + (", term, ')') : concat("T.max($, ", term, ')');
  }

  /// `nest` gives the region, and where it is.
  void compute(const Tensor& tensor, Nest nest) {
    nest.target = tensor;
    chooseOperator(nest);
    if (hasBlocks_ && tensor.name != "Out" && oneIn(6)) {
      nest.annotations = Text{"'buffer_dim_align': [[0, 0, ", pick({4, 8}), ", ", below(3), "]]"};
    } else if (hasBlocks_ && tensor.scope[0] == 's' && oneIn(6)) {
      nest.annotations = pick({"'double_buffer_scope': 0", "'tir.manifest_shared_memory_local_stage': 1"});
    }
    schedule(nest);
  }

  void schedule(Nest nest) {
    attachOperands(nest);
    nest.rows > 0 ? shareAmongThreads(nest) : result_.hasThreads && !nest.isInKernel ? launch(nest) : tile(nest);
  }

  // Operands.

  static Range rangeOf(const Subscript& s, const Range& axis, const Size& size) {
    Range range{concat('(', axis.min, ") * ", s.stride, " - ", s.pad),
                axis.extent.scaled(s.stride, s.halo + 1 - s.stride)};
    if (!axis.limits.empty()) range.limits = {size.text};
    range.mayBeNegative = axis.mayBeNegative || s.pad > 0;
    return range;
  }

  /// Computes some operands here. Those that the tile before has left in part roll, if `roller` is the loop just
  /// opened.
  void attachOperands(Nest& nest, bool takesAll = false, const std::string& roller = "", int rolledAxis = -1) {
    std::vector<Operand> left;
    for (Operand& operand : nest.pending) {
      const bool isShared = nest.rows > 0 && (!nest.isInKernel || !oneIn(4));
      Nest part{.isInKernel = nest.isInKernel};
      if (isShared) part = {.rows = nest.rows, .columns = nest.columns};
      const bool isWhole = depth_ == 2;
      for (int d = 0; d < 2; ++d) {
        const Subscript& s = operand.subscripts[d];
        const Range& axis = (isShared && s.axis != kReduced ? nest.ofBlock : nest.region)[s.axis];
        part.region[d] = rangeOf(s, axis, operand.tensor.shape[d]);
        if (s.axis == rolledAxis && s.halo > 0 && s.stride == 1 && !isShared && oneIn(2))
          part.guards = {concat('(', roller, " == 0 or $", d, " >= ", part.region[d].min, " + ", s.halo, ')')};
      }
      const bool isBounded = part.region[0].extent.known > 0 && part.region[1].extent.known > 0;
      if (!takesAll && !((isWhole || isBounded) && oneIn(3))) {
        left.push_back(operand);
        continue;
      }
      operand.tensor.scope = isShared                                    ? pick({"shared", "shared", "shared.dyn"})
                             : nest.isInKernel || (!isWhole && oneIn(2)) ? "local"
                                                                         : "global";
      allocate(operand.tensor);
      part.ofBlock = part.region;
      compute(operand.tensor, isWhole ? whole(operand.tensor) : part);
    }
    nest.pending = left;
  }

  // Loops.

  /// Narrows `range` to the tile with the number `digit`.
  static void narrow(Range& range, const std::string& digit, int tile) {
    if (range.extent.known == 0 ? tile > 1 : range.extent.known % tile != 0)
      range.limits.push_back(range.min == "0" ? range.extent.text : concat(range.min, " + ", range.extent.text));
    range.min = concat(range.min == "0" ? "" : range.min + " + ", digit, tile > 1 ? concat(" * ", tile) : "");
    range.extent = tile;
  }

  /// Opens a loop that the caller closes. `kind` is a function, or the tag of a thread.
  std::string open(const std::string& kind, const Size& extent) {
    const std::string var = fresh("i");
    const bool isTag = kind.ends_with(".x") || kind.ends_with(".y");
    line({"for ", var, " in ", isTag ? "T.thread_binding" : kind, '(', extent.text,
          isTag ? concat(", thread='", kind, "'):") : "):"});
    ++depth_;
    return var;
  }

  void split(const std::string& kind, Range& range, int tile) {
    narrow(range, open(kind, range.extent.tiles(tile)), tile);
  }

  void splitAndFuse(const std::string& kind, Region& region, int rowTile, int columnTile) {
    const Size outer = region[0].extent.tiles(rowTile), inner = region[1].extent.tiles(columnTile);
    const std::string var =
        open(kind, inner.known > 0 ? outer.scaled(inner.known, 0) : Size(concat(outer.text, " * ", inner.text)));
    narrow(region[0], concat(var, " // ", inner.text), rowTile);
    narrow(region[1], concat(var, " % ", inner.text), columnTile);
  }

  void launch(Nest nest) {
    const size_t outer = depth_;
    const bool sharesReduction = hasBlocks_ && !nest.init.empty() && oneIn(3);
    const int virtuals = !sharesReduction && oneIn(4) ? 2 : 1;
    const int rows = pick({1, 1, 2, 3}), columns = sharesReduction ? pick({2, 3, 4, 8, 32, 40}) : pick({1, 2, 3, 4, 8});
    const int height = pick({1, 1, 2}), width = pick({1, 1, 2, 4});
    const int blockWidth = sharesReduction ? width : columns * width;
    if (oneIn(2)) {
      splitAndFuse("blockIdx.x", nest.region, virtuals * rows * height, blockWidth);
    } else {
      split("blockIdx.y", nest.region[0], virtuals * rows * height);
      split("blockIdx.x", nest.region[1], blockWidth);
    }
    nest.rows = rows;
    nest.columns = columns;
    nest.ofBlock = nest.region;
    attachOperands(nest, /*takesAll=*/false);
    if (virtuals > 1) split("vthread.x", nest.region[0], rows * height);
    split("threadIdx.y", nest.region[0], height);
    sharesReduction ? void(nest.reducingThreads = columns) : split("threadIdx.x", nest.region[1], width);
    nest.isInKernel = true;
    if (sharesReduction) nest.rows = 0;
    attachOperands(nest);
    tile(nest);
    depth_ = outer;
  }

  /// The threads of a block take the region's elements in turn.
  void shareAmongThreads(Nest nest) {
    const size_t outer = depth_;
    const int width = nest.region[1].extent.known, count = nest.region[0].extent.known * width;
    const int lanes = pick({1, 1, 2, 4});
    Range place{.extent = count};
    split(pick({"range", "T.unroll"}), place, nest.rows * nest.columns * lanes);
    split("threadIdx.y", place, nest.columns * lanes);
    split("threadIdx.x", place, lanes);
    if (lanes > 1) split("T.vectorized", place, 1);
    narrow(nest.region[0], concat('(', place.min, ") // ", width), 1);
    narrow(nest.region[1], concat('(', place.min, ") % ", width), 1);
    if (!place.limits.empty()) {
      nest.guards.push_back(concat(place.min, " < ", count));
      if (!nest.pending.empty()) nest.region[0].limits.push_back(nest.target.shape[0].text);
    }
    nest.rows = 0;
    nest.isInKernel = true;
    tile(nest);
    depth_ = outer;
  }

  /// The same elements of the same target, with nothing to reduce.
  static Nest elementwise(Nest nest, const std::string& value) {
    nest.region[kReduced] = {};
    nest.pending.clear();
    nest.annotations.clear();
    nest.init.clear();
    nest.update = value;
    nest.depth = 1;
    nest.rows = 0;
    return nest;
  }

  /// Ahead of the reduction's first loop: perhaps an accumulator in registers, and perhaps a nest of its own to start
  /// it.
  void startReduction(Nest nest) {
    nest.hasStartedReducing = true;
    const Nest outer = nest;
    const bool caches = nest.region[0].extent.known > 0 && nest.region[1].extent.known > 0 && depth_ > 2 && oneIn(2);
    if (caches) {
      nest.target = {fresh("Acc"), nest.target.shape, "local"};
      nest.annotations.clear();
      allocate(nest.target);
    }
    if (oneIn(2)) tile(elementwise(nest, std::exchange(nest.init, "")));
    cut(nest, kReduced);
    if (caches) tile(elementwise(outer, nest.target.name + "[$0, $1]"));
  }

  void reduceAcrossThreads(Nest nest) {
    const size_t outer = depth_;
    attachOperands(nest);
    Range& range = nest.region[kReduced];
    if (range.extent.known > 0 && oneIn(3)) {
      const int share = range.extent.tiles(nest.reducingThreads).known;
      range.limits.push_back(range.extent.text);
      narrow(range, open("threadIdx.x", nest.reducingThreads), share);
      split("range", range, 1);
    } else {
      split("range", range, nest.reducingThreads);
      split("threadIdx.x", range, 1);
    }
    leaf(nest);
    depth_ = outer;
  }

  void cut(Nest nest, int axis) {
    Range& range = nest.region[axis];
    const int step = isPlain_ || oneIn(2) || range.extent.known == 2 ? 1 : pick({2, 2, 3, 4});
    const int size = range.extent.known > 0 && step >= range.extent.known ? 1 : step;
    const Size trips = range.extent.tiles(size);
    if (axis != kReduced) nest.rows = 0;
    const auto inside = [&](const std::string& var, bool mayRoll) {
      narrow(range, var, size);
      attachOperands(nest, false, var, mayRoll ? axis : -1);
      tile(nest);
    };
    if (!nest.pending.empty() && oneIn(axis == kReduced ? 2 : 8)) {
      const std::string var = fresh("i");
      return pipelinedLoop(var, trips.text, [&] { inside(var, true); });
    }
    const bool isParallel = depth_ == 2 && axis != kReduced && oneIn(4);
    const bool isSmall = trips.known > 0 && !isPlain_;
    const std::string kind = isParallel               ? "T.parallel"
                             : !isSmall               ? "range"
                             : axis == 1 && size == 1 ? pick({"range", "T.vectorized"})
                                                      : pick({"range", "range", "T.unroll"});
    inside(open(kind, trips), !isParallel);
    --depth_;
  }

  /// The loops of one thread, or of the host.
  void tile(Nest nest) {
    std::vector<int> axes;
    for (int axis = 0; axis < (nest.reducingThreads > 0 ? 2 : 3); ++axis) {
      if (nest.region[axis].extent.known != 1) axes.push_back(axis);
    }
    if (axes.empty()) return nest.reducingThreads > 0 ? reduceAcrossThreads(nest) : leaf(nest);
    const int axis = axes.back() == kReduced && nest.rows > 0 ? kReduced : oneIn(2) ? axes[0] : pick(axes);
    if (axis == kReduced && !nest.hasStartedReducing) return startReduction(nest);
    if (axis != 0 || nest.region[1].extent.known == 1 || !oneIn(5)) return cut(nest, axis);
    splitAndFuse("range", nest.region, 1, pick({1, 1, 2}));
    nest.rows = 0;
    attachOperands(nest);
    tile(nest);
    --depth_;
  }

  // The statement.

  static std::string filled(std::string_view pattern, const Texts& coordinates, const std::string& element) {
    std::string text;
    for (size_t i = 0; i < pattern.size(); ++i) {
      const bool isCoordinate = pattern[i] == '$' && i + 1 < pattern.size() && std::isdigit(pattern[i + 1]);
      text += isCoordinate ? coordinates[pattern[++i] - '0'] : pattern[i] == '$' ? element : std::string(1, pattern[i]);
    }
    return text;
  }

  void leaf(Nest nest) {
    attachOperands(nest, /*takesAll=*/true);
    Texts coordinates;
    for (const Range& range : nest.region) {
      coordinates.push_back(concat('(', range.min, ')'));
      if (range.mayBeNegative) nest.guards.push_back(concat("0 <= ", range.min));
      for (const std::string& limit : range.limits) nest.guards.push_back(concat(range.min, " < ", limit));
    }
    const std::string guard = filled(joined(nest.guards, " and "), coordinates, "");
    const auto statement = [&](const Text& startsIf) {
      const Text element{nest.target.name, '[', coordinates[0], ", ", coordinates[1], ']'};
      if (!nest.init.empty()) nested(startsIf, [&] { line({element, " = ", nest.init}); });
      line({element, " = ", filled(nest.update, coordinates, element)});
    };
    if (!hasBlocks_) {
      const Text isFirst{"if ", coordinates[kReduced], " == 0"};
      return guard.empty() ? statement(isFirst) : nested({"if ", guard}, [&] { statement(isFirst); });
    }
    nested({"with T.block('", fresh(nest.target.name + "_"), "')"}, [&] {
      for (int axis = 0; axis < (nest.update.find("$2") == std::string::npos ? 2 : 3); ++axis) {
        const Text kind =
            axis == kReduced ? Text{"reduce(", nest.depth.text} : Text{"spatial(", nest.target.shape[axis].text};
        line({'v', axis, " = T.axis.", kind, ", ", std::exchange(coordinates[axis], concat('v', axis)), ')'});
      }
      if (!guard.empty()) line({"T.where(", guard, ')'});
      if (!nest.annotations.empty()) line({"T.block_attr({", nest.annotations, "})"});
      if (nest.update.find("$2") != std::string::npos || !oneIn(8)) return statement("with T.init()");
      line({"View = T.match_buffer(", nest.target.name, "[v0, v1:v1 + 1], (1,), '", type_, "', scope='",
            nest.target.scope, "', offset_factor=1)"});
      line({"View[0] = ", filled(nest.update, coordinates, "View[0]")});
    });
  }

  const std::string inputType_ = pick({"int32", "int32", "int8", "float32", "float16"});
  const std::string type_ = inputType_[0] == 'f' ? "float32" : "int32";
  const bool hasBlocks_ = !oneIn(4);
  const bool isSymbolic_ = oneIn(3);
  /// Its serial loops are not split.
  const bool isPlain_ = oneIn(3);
  /// How many more there may be.
  int operators_ = between(0, isSymbolic_ ? 1 : 3);
  int reductions_ = isSymbolic_ ? 1 : pick({1, 1, 1, 2});
  std::string parameters_;
};

}  // namespace

Generated generateSchedule(int seed) { return ScheduleWriter(seed).program(); }

}  // namespace tirflat
