#include "generator.h"

#include <vector>

namespace tirflat {
namespace {

class ProgramWriter : public Writer {
 public:
  ProgramWriter(int seed, Lanes lanes)
      : Writer(seed), lanes_(lanes), count_(lanes == Lanes::Threads ? pick({4, 8, 64}) : 4) {
    const std::string array = concat("T.Buffer((", kGeneratedSize, ",), \"int32\")");
    line(0, "@T.prim_func");
    line(0, "def main(A: ", array, ", B: ", array, ", m: T.int32):");
    line(1, "n = T.min(T.max(m, 1), 3)");
    int depth = 1;
    if (lanes == Lanes::Iterations) {
      line(depth++, "for t in range(4):");
    } else if (lanes == Lanes::Threads) {
      line(depth, "t = T.launch_thread(\"threadIdx.x\", ", count_, ")");
      if (oneIn(2)) allocateShared();
    } else {
      line(depth, "alone = T.launch_thread(\"threadIdx.x\", 1)");
      if (lanes == Lanes::VirtualThreads) line(depth, "t = T.launch_thread(\"vthread\", 4)");
    }
    for (int& stride : strides_) stride = pick({0, 1, 2, 4, 12, 16});
    strides_[0] = pick({1, 1, 2, 4, -1});
    line(depth++, "for i in range(3):");
    for (int views = below(3); views > 0; --views) declareView(depth);
    for (int nests = between(1, 2); nests > 0; --nests) writeNest(depth);
  }

 private:
  void allocateShared() {
    scope_ = "shared";
    roots_ = {"S", "R"};
    buffers_ = {"S", "R", "S", "R", "B"};
    for (const std::string& name : roots_)
      line(1, name, " = T.decl_buffer((", kGeneratedSize, ",), \"int32\", scope=\"shared\")");
    line(1, "for q in range(", kGeneratedSize / count_, "):");
    for (const std::string& name : roots_) line(2, name, "[q * ", count_, " + t] = A[q * ", count_, " + t]");
  }

  std::string pointer() {
    const std::string& root = pick(roots_);
    if (oneIn(3)) return root + ".data";
    return concat("T.address_of(", root, "[", pick({"0", "1", "4", "i", "i * 4", "i % 2 * 32", "(i + 1) % 2 * 32"}),
                  "])");
  }

  void declareView(int depth) {
    const std::string name = concat("V", buffers_.size());
    const std::string type = oneIn(5) ? "int16" : "int32";
    std::string value = pointer();
    if (oneIn(3)) value = concat(pick({"T.Select", "T.if_then_else"}), "(i % 2 == 0, ", value, ", ", pointer(), ")");
    line(depth, name, "_data: T.handle(\"", type, "\", \"", scope_, "\") = ", value);
    line(depth, name, " = T.decl_buffer((664,), \"", type, "\", data=", name, "_data, scope=\"", scope_, "\")");
    buffers_.insert(buffers_.end(), 2, name);
  }

  void writeNest(int depth) {
    const bool isUneven = lanes_ != Lanes::VectorLanes && oneIn(6);
    line(depth++, "for j in range(",
         isUneven ? pick({"t % 3", "1, t % 5, 2", "B[t] % 3"}) : pick({"2", "4", "n", "1, 3"}), "):");
    if (lanes_ == Lanes::VectorLanes) line(depth++, "for t in T.vectorized(4):");
    for (int stores = between(1, 2); stores > 0; --stores) {
      const bool isGuarded = oneIn(4);
      if (isGuarded) line(depth, "if ", pick({"t == 0", "t % 2 == 0", "t < 2", "t + j < 4", "j < n", "i != 1"}), ":");
      const std::string place = index(/*isStored=*/true);
      const std::string target = pick(buffers_);
      const std::string value =
          concat("T.Cast(\"int32\", ", pick(buffers_), "[", oneIn(2) ? place : index(false), "]) // 2 + t + j");
      line(depth + isGuarded, target, "[", place, "] = ", value);
    }
  }

  /// Most indices of a program have the same strides, so that some meet and some just miss.
  std::string index(bool isStored) {
    const auto strideOf = [&](int axis) { return oneIn(6) ? pick({1, 2, 3, 8}) : strides_[axis]; };
    if (oneIn(8)) return pick({"t * n + j", "(i * 4 + t) * n + j", "t * n + j + 1", "j * n * 4 + t"});
    std::string lane =
        isStored || !oneIn(3) ? "t" : pick({"t // 2", "t % 2", "(t + 1) % 4", "t // 32 * 32", "A[t] % 4"});
    if (strides_[0] < 0) lane = concat("(64 - ", lane, ")");
    return concat(lane, " * ", std::abs(strideOf(0)), " + ", pick({"i", "i", "i", "i % 2", "(i + 1) % 2"}), " * ",
                  strideOf(1), " + j * ", strideOf(2), " + ", pick({0, 0, 0, 1, 2, 16}));
  }

  const Lanes lanes_;
  const int count_;
  int strides_[3] = {};
  std::string scope_ = "global";
  std::vector<std::string> roots_ = {"A", "B"}, buffers_ = roots_;
};

}  // namespace

std::string generateProgram(int seed, Lanes lanes) { return ProgramWriter(seed, lanes).text; }

}  // namespace tirflat
