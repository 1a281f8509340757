// Buffers of every geometry, written and read back into a checksum.

#include <algorithm>

#include "writer.h"

namespace tirflat {
namespace {

/// The value of the parameter `two`, through which some numbers are made symbolic.
constexpr int kTwo = 2;
constexpr int kPoolSize = 1024;

std::string tuple(const Texts& items) { return concat("(", joined(items), items.size() == 1 ? ",)" : ")"); }

class LayoutWriter : Writer {
 public:
  explicit LayoutWriter(int seed) : Writer(seed), wide_(oneIn(4)), tiled_(oneIn(3)) {}

  Generated program() {
    result_.arguments = {{"two", std::nullopt, concat(kTwo)}};
    result_.isPortable = !tiled_;
    line("sums[0] = 0");
    line({"for step in range(", literal(2), "):"});
    ++depth_;
    for (int count = between(2, 5); count > 0; --count) {
      define();
      for (int uses = between(1, 2); uses > 0; --uses) use(pick(buffers_));
    }
    for (const Described& buffer : buffers_) sweep(buffer, true);
    result_.functions =
        function({"pool: T.Buffer((", kPoolSize, ",), 'int32'), sums: T.Buffer((1,), 'int32'), two: T.", indexType()},
                 tiled_ ? "(s_tir=True)" : "");
    return result_;
  }

 private:
  struct Described {
    std::string name;
    std::vector<int> extents;
    /// The first index of each axis.
    Texts origins;
    bool isBool = false;
    /// It has strides and an offset that a view can take.
    bool isStrided = true;
  };

  std::string_view indexType() const { return wide_ ? "int64" : "int32"; }
  std::string literal(int value) const { return wide_ ? concat("T.int64(", value, ")") : concat(value); }
  std::string number(int value) { return oneIn(5) ? concat("(two + ", literal(value - kTwo), ")") : literal(value); }
  Texts numbers(const std::vector<int>& values) {
    Texts texts;
    for (const int value : values) texts.push_back(number(value));
    return texts;
  }

  // Definitions.

  Described describe(int leastRank = 0) {
    Described buffer{fresh("b")};
    for (int rank = std::max(leastRank, oneIn(12) ? 0 : between(1, 3)); rank > 0; --rank) {
      buffer.extents.push_back(between(1, 4));
      buffer.origins.push_back(literal(0));
    }
    return buffer;
  }

  /// Any strides at all, with an offset that keeps the addresses from going below 0.
  std::string stridesOf(const Described& buffer) {
    std::vector<int> strides;
    int offset = between(0, 9);
    for (const int extent : buffer.extents) {
      strides.push_back(between(-12, 20));
      offset -= std::min(0, strides.back() * (extent - 1));
    }
    const std::string offsetText = number(offset);
    return concat(strides.empty() ? "" : ", strides=" + tuple(numbers(strides)), ", elem_offset=", offsetText);
  }

  /// Splits the elements into digits in a new way, and stores the digits in any order, with gaps.
  std::string layoutOf(const Described& buffer) {
    std::vector<int> digits;
    for (const int extent : buffer.extents) {
      const bool splits = extent == 4 && oneIn(2);
      digits.insert(digits.end(), splits ? 2 : 1, splits ? 2 : extent);
    }
    if (oneIn(2)) std::reverse(digits.begin(), digits.end());
    Texts extents(digits.size());
    Texts strides(digits.size());
    size_t d = below(digits.size());
    for (int left = static_cast<int>(digits.size()), stride = 1; left > 0; --left, d = (d + 1) % digits.size()) {
      extents[d] = concat(digits[d]);
      strides[d] = concat(stride);
      stride = stride * digits[d] + between(0, 1);
    }
    const std::string tiles =
        concat("T.TileLayout(T.S[", tuple(extents), ":", tuple(strides), "] + ", between(1, 5), ")");
    if (oneIn(2)) return ", layout=" + tiles;
    const int perElement = between(0, 2);
    const int length = between(1, 2);
    const int atom = between(length, 3);
    return concat(", layout=T.ComposeLayout(", perElement, ", ", length, ", ", atom, ", ", tiles,
                  oneIn(2) ? ", swizzle_inner=False)" : ")");
  }

  void declareBuffer() {
    const bool hasLayout = tiled_ && oneIn(2);
    Described buffer = describe(hasLayout ? 1 : 0);
    const bool overPool = oneIn(2);
    buffer.isBool = !overPool && oneIn(5);
    std::string geometry = hasLayout ? layoutOf(buffer) : oneIn(2) ? stridesOf(buffer) : "";
    buffer.isStrided = !hasLayout;
    if (geometry.empty() && !overPool && !tiled_ && buffer.extents.size() > 1 && oneIn(2)) {
      geometry = concat(", axis_separators=[", between(1, static_cast<int>(buffer.extents.size()) - 1), "]");
      buffer.isStrided = result_.isPortable = false;
    }
    line({buffer.name, " = T.decl_buffer(", tuple(numbers(buffer.extents)),
          buffer.isBool ? ", \"bool\"" : ", \"int32\"", overPool ? ", data=pool.data" : "", geometry, ")"});
    if (!overPool) sweep(buffer, false);
    buffers_.push_back(buffer);
  }

  void realize() {
    Described buffer = describe(1);
    line({buffer.name, " = T.Buffer(", tuple(Texts(buffer.extents.size(), literal(16))), ", \"int32\")"});
    Texts ranges;
    for (size_t d = 0; d < buffer.extents.size(); ++d) {
      const int slope = between(0, 3);
      buffer.origins[d] = concat("(step * ", literal(slope), " + ", number(between(0, 5)), ")");
      ranges.push_back(concat(buffer.origins[d], ":", buffer.origins[d], " + ", number(buffer.extents[d])));
      if (d + 1 == buffer.extents.size() || oneIn(2)) continue;
      const int factor = between(1, 8);
      line({"T.attr(", buffer.name, ", \"buffer_dim_align\", T.tvm_tuple(", d, ", ", factor, ", ",
            between(0, factor - 1), "))"});
    }
    line({"T.realize(", buffer.name, "[", joined(ranges), "], \"global\")"});
    sweep(buffer, false);
    buffers_.push_back(buffer);
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): the list that it comes from grows meanwhile
  void bind(const Described source) {
    Described view{fresh("v"), {}, {}, source.isBool, source.isStrided};
    Texts region;
    Texts strides;
    for (size_t d = 0; d < source.extents.size(); ++d) {
      const int extent = between(1, source.extents[d]);
      const int slack = source.extents[d] - extent;
      region.push_back(concat(source.origins[d], " + ", slack > 0 && oneIn(2) ? "step" : number(between(0, slack))));
      region.push_back(number(extent));
      if (extent == 1 && view.extents.empty() && oneIn(2)) continue;
      view.extents.push_back(extent);
      view.origins.push_back(literal(0));
      strides.push_back(concat("\"", fresh("s"), "\""));
    }
    line({view.name, " = T.Buffer(", tuple(numbers(view.extents)), view.isBool ? ", \"bool\"" : ", \"int32\"",
          strides.empty() ? "" : ", strides=" + tuple(strides), ", offset_factor=1)"});
    line({"T.attr([", view.name, ", ", source.name, "], \"buffer_bind_scope\", T.tvm_tuple(", joined(region), "))"});
    buffers_.push_back(view);
    if (view.isStrided && !view.isBool && oneIn(2)) readThroughPointer(view);
  }

  /// Reads the view's last element as an external function would, from the pointer and the strides.
  void readThroughPointer(const Described& view) {
    std::string offset = "0";
    for (size_t d = 0; d < view.extents.size(); ++d)
      append(offset, " + ", view.name, ".strides[", d, "] * ", view.extents[d] - 1);
    const std::string pointer = fresh("p");
    line({pointer, tiled_ ? ": T.let[T.handle(\"int32\")]" : ": T.handle(\"int32\")", " = ", view.name,
          ".access_ptr(\"r\", offset=", offset, ", extent=1)"});
    line({pointer, "_at = T.decl_buffer((1,), \"int32\", data=", pointer, ")"});
    accumulate(pointer + "_at[0]");
  }

  void define() {
    const int kind = between(0, 2);
    if (kind == 0 && !buffers_.empty() && !buffers_.back().extents.empty()) return bind(buffers_.back());
    if (kind == 1 && !tiled_) return realize();
    declareBuffer();
  }

  // Uses.

  void accumulate(const std::string& value) {
    line({"sums[0] = (sums[0] * 31 + T.Cast(\"int32\", ", value, ") % 101) % 9973"});
  }

  void access(const Described& buffer, const Texts& indices, bool reads) {
    const std::string element = concat(buffer.name, "[", indices.empty() ? "()" : joined(indices), "]");
    if (reads) return accumulate(element);
    line("sums[0] = sums[0] + 1");
    line({element, " = sums[0]", buffer.isBool ? " % 3 == 0" : ""});
  }

  /// Touches every element, through nested loops or one fused loop.
  void sweep(const Described& buffer, bool reads) {
    const size_t outer = depth_;
    Texts indices = buffer.origins;
    if (oneIn(3)) {
      const std::string fused = fresh("i");
      int inner = 1;
      for (size_t d = indices.size(); d-- > 0; inner *= buffer.extents[d]) {
        append(indices[d], " + ", fused, " // ", literal(inner), " % ", number(buffer.extents[d]));
      }
      line({"for ", fused, " in range(", literal(inner), "):"});
      ++depth_;
    } else {
      for (size_t d = 0; d < indices.size(); ++d, ++depth_) {
        const std::string var = fresh("i");
        line({"for ", var, " in range(", number(buffer.extents[d]), "):"});
        append(indices[d], oneIn(3) ? concat(" + ", literal(buffer.extents[d] - 1), " - ") : " + ", var);
      }
    }
    access(buffer, indices, reads);
    depth_ = outer;
  }

  /// Touches one element that the data picks, or a slice of the last axis.
  void use(const Described& buffer) {
    Texts indices = buffer.origins;
    for (size_t d = 0; d < indices.size(); ++d) {
      append(indices[d], " + ", oneIn(2) ? "sums[0]" : "(step + two)", " % ", buffer.extents[d]);
    }
    if (buffer.isBool || indices.empty() || buffer.extents.back() < 2 || oneIn(2))
      return access(buffer, indices, oneIn(2));
    const int lanes = between(2, buffer.extents.back());
    const bool backwards = oneIn(3);
    indices.back() = concat("T.Ramp(", buffer.origins.back(), " + ", literal(backwards ? lanes - 1 : 0), ", ",
                            literal(backwards ? -1 : 1), ", ", lanes, ")");
    line({"pool[", kPoolSize - lanes, ":", kPoolSize, "] = ", buffer.name, "[", joined(indices), "]"});
    line({buffer.name, "[", joined(indices), "] = T.Broadcast(sums[0], ", lanes, ")"});
  }

  /// Every index is an int64.
  const bool wide_;
  /// In the dialect that has layouts, and no realize.
  const bool tiled_;
  std::vector<Described> buffers_;
};

}  // namespace

Generated generateLayouts(int seed) { return LayoutWriter(seed).program(); }

}  // namespace tirflat
