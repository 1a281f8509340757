// Any statements at all. Threads run in lockstep, so a kernel has one result as long as no two threads store to one
// element in the same statement, and each block keeps to its own part of the output.

#include <algorithm>

#include "writer.h"

namespace tirflat {
namespace {

class StatementWriter : Writer {
 public:
  explicit StatementWriter(int seed) : Writer(seed) {}

  Generated program() {
    result_.hasThreads = !oneIn(3);
    result_.arguments = {{"m", std::nullopt, concat(between(1, 9))}};
    if (result_.hasThreads && oneIn(4)) virtuals_ = columns_ > 8 ? 2 : pick({2, 2, 3, 4});
    count_ = columns_ * rows_ * virtuals_;
    const int size = count_ * pick({4, 8});
    const bool staysApart = oneIn(3);
    if (staysApart) declare("T.func_attr({'tir.noalias': True})");
    declare("few = T.min(T.max(m, 1), 3)");
    const std::string base = blocks_ > 1 ? concat("b * ", size, " + ") : "";
    scope_.memories = {{.name = "A", .size = size, .type = type_, .isInput = true},
                       {.name = "B", .size = size, .type = type_, .base = base}};
    if (oneIn(6)) {
      declare({"Between = ", pick({"T.decl_buffer((", "T.alloc_buffer(("}), size * blocks_, ",), '", type_, "')"});
      unfilled_ = {{.name = "Between", .size = size, .type = type_, .base = base}};
      scope_.memories.push_back(unfilled_[0]);
      if (!result_.hasThreads) kernel();
    }
    for (int kernels = pick({1, 1, 1, 2}); kernels > 0; --kernels) {
      if (oneIn(8)) {
        inner({"for again in range(", pick({"2", "few"}), ")"}, [&] { countedBy({"again", 3}, [&] { kernel(); }); });
      } else {
        kernel();
      }
    }
    const Text array{"T.Buffer((", size * blocks_, ",), '", type_, "')"};
    result_.functions = function({"A: ", array, ", B: ", array, ", m: T.int32"}) + callee_;
    result_.hasCalls = !callee_.empty();
    if (blocks_ == 1 && !staysApart && callee_.empty()) {
      result_.overlappingCaller = Text{"    @T.prim_func\n    def caller(M: T.Buffer((",
                                       size + 64,
                                       ",), '",
                                       type_,
                                       "'), m: T.int32):\n",
                                       "        Module.",
                                       name_,
                                       "(M.data, T.address_of(M[",
                                       pick({0, 0, 64}),
                                       "]), m)\n"};
    }
    return result_;
  }

 private:
  /// An integer from 0 to below `bound`.
  struct Counter {
    std::string text;
    int bound = 1;
    bool isUniform = true;
  };

  struct Memory {
    std::string name;
    int size = 0;
    std::string type;
    std::string scope = "global";
    /// Added to every index.
    std::string base;
    /// The length of a row, if it has two axes.
    int row = 0;
    bool isInput = false;
    /// No two threads reach one element through it.
    bool isOwn = false;

    std::string at(const std::string& index) const {
      if (row > 0) return concat(name, "[(", index, ") // ", row, ", (", index, ") % ", row, ']');
      return concat(name, '[', base, index, ']');
    }
  };

  struct Scope {
    std::vector<Memory> memories;
    std::vector<Counter> counters;
    Texts values;
    /// Some threads may be missing.
    bool diverges = false;
    bool isDead = false;
    /// The most threads that a launch of `threadIdx.x` may have here.
    int columns = 0;
    /// The innermost loop starts at 0, and no thread skips that iteration.
    std::string steadyLoop;
  };

  void inner(const Text& header, FunctionRef<void()> inside) {
    const Scope outer = scope_;
    scope_.steadyLoop.clear();
    nested(header, inside);
    scope_ = outer;
  }

  void countedBy(const Counter& counter, FunctionRef<void()> inside) {
    scope_.counters.push_back(counter);
    inside();
  }

  // Kernels.

  /// Without threads, the same indices are loops, which `schedule` has to prove parallel or leave.
  void kernel() {
    const Scope outer = scope_;
    const size_t outerDepth = depth_;
    const bool launches = oneIn(2);
    const bool fills = !unfilled_.empty();
    const bool isStraight = !result_.hasThreads && !fills && oneIn(4);
    const auto axis = [&](std::string_view var, int extent, std::string_view tag) {
      if (isStraight) return line({var, " = few % ", extent});
      if (!result_.hasThreads) {
        line({"for ", var, " in range(", extent, "):"});
      } else if (launches) {
        line({"with T.launch_thread('", tag, "', ", extent, ") as ", var, ':'});
      } else {
        line({"for ", var, " in T.thread_binding(", extent, ", thread='", tag, "'):"});
      }
      ++depth_;
    };
    thread_ = "tx";
    scope_.columns = columns_;
    if (blocks_ > 1) axis("b", blocks_, "blockIdx.x");
    if (virtuals_ > 1) axis("v", virtuals_ == 4 ? 2 : virtuals_, "vthread.x");
    if (rows_ > 1) axis("ty", rows_, "threadIdx.y");
    axis("tx", columns_, "threadIdx.x");
    if (rows_ > 1) thread_ = concat("(ty * ", columns_, " + tx)");
    if (virtuals_ == 4) axis("w", 2, "vthread.y");
    if (virtuals_ > 1)
      thread_ = concat(virtuals_ == 4 ? "((w * 2 + v) * " : "(v * ", rows_ * columns_, " + ", thread_, ')');
    if (oneIn(4)) line({"t: T.int32 = ", std::exchange(thread_, "t")});
    if (oneIn(6)) line({"T.attr(0, 'pragma_auto_unroll_max_step', ", pick({4, 64}), ')'});
    if (oneIn(6)) line("T.attr(0, 'pragma_unroll_explicit', 1)");
    for (const Memory& memory : std::exchange(unfilled_, {})) {
      const Text place{thread_, " * ", roomOf(memory), " + q"};
      nested({"for q in range(", roomOf(memory), ')'}, [&] { line({memory.at(place), " = A[", place, ']'}); });
    }
    limit_ = depth_ + 3;
    // Without threads, the rest of a temporary is filled only once this nest has ended.
    statements(fills && !result_.hasThreads ? 0 : between(1, 3));
    if (result_.hasThreads && virtuals_ == 1 && oneIn(12)) {
      nested({"if ", condition()}, [&] { line("T.thread_return()"); });
      scope_.diverges = true;
      statements(2);
    }
    keepResults(outer);
    if (!hasStored_ && (result_.hasThreads || !fills)) store(scope_.memories[1]);
    depth_ = outerDepth;
    scope_ = outer;
  }

  /// Lets the output show what was stored in the memories that end here.
  void keepResults(const Scope& outer) {
    for (size_t i = outer.memories.size(); i < scope_.memories.size(); ++i) {
      const std::string target = element(scope_.memories[1], /*isStored=*/true);
      if (!oneIn(3)) line({target, " = ", target, " - ", load(scope_.memories[i])});
    }
  }

  // Indices.

  /// Below `bound`, and the same in all threads if it has to be.
  std::string term(int bound, bool isUniform) {
    if (bound > 1 && !isUniform && oneIn(12))
      return Text{"T.Cast('int32', ", load(pick(scope_.memories)), ") % ", bound};
    if (bound > 1 && !isUniform && oneIn(24)) {
      const Text signedSum{"(tx - ", between(1, 5), " - (", term(6, false), "))"};
      return pick<Text>({{signedSum, " % ", bound},
                         {signedSum, " // 3 % ", bound},
                         {"T.max(T.truncmod(", signedSum, ", ", bound, "), 0)"},
                         {"T.min(T.max(", signedSum, ", 0), ", bound - 1, ')'}});
    }
    if (bound > 1 && scope_.isDead && oneIn(8)) return concat("7 // (m // 10) % ", bound);
    Texts parts;
    int most = 0;
    int stride = oneIn(8) ? 2 : 1;
    for (size_t i = scope_.counters.size(); i-- > 0 && bound > 1;) {
      const Counter& counter = scope_.counters[i];
      if ((isUniform && !counter.isUniform) || oneIn(6)) continue;
      const int digits = std::min(counter.bound, (bound - 1 - most) / stride + 1);
      if (digits < 2) break;
      const std::string digit = digits < counter.bound ? Text{'(', counter.text, pick({"", " + 1"}), ") % ", digits}
                                : oneIn(10)            ? Text{'(', digits - 1, " - ", counter.text, ')'}
                                : oneIn(12)            ? Text{counter.text, " // 2"}
                                                       : Text{counter.text};
      parts.push_back(stride == 1 ? digit : concat(digit, " * ", stride));
      most += (digits - 1) * stride;
      if (!oneIn(4)) stride *= digits;
    }
    if (parts.empty() || oneIn(4)) parts.push_back(concat(oneIn(2) ? below(bound - most) : 0));
    return joined(parts, " + ");
  }

  /// One-to-one in the thread, and below their number.
  std::string permutation() {
    if (!oneIn(restlessness_)) return thread_;
    switch (below(3)) {
      case 0: return concat('(', count_ - 1, " - ", thread_, ')');
      case 1: return Text{'(', thread_, " + 1 + ", term(4, true), ") % ", count_};
      default: return count_ % 2 == 1 ? thread_ : Text{'(', thread_, " % 2 * ", count_ / 2, " + ", thread_, " // 2)"};
    }
  }

  /// The first of `lanes` neighbours. Most indices of a program have one form, so that some meet and some just miss.
  std::string index(const Memory& memory, bool isStored, int lanes = 1) {
    if (memory.isOwn) return term(memory.size - lanes + 1, false);
    const int room = memory.size / count_;
    const bool mayMeet = (!isStored || !result_.hasThreads) && oneIn(2 * restlessness_);
    const std::string thread =
        mayMeet ? pick<Text>({"0", {thread_, " // 2"}, {thread_, " // 32 * 32"}}) : permutation();
    switch (lanes > 1 ? 0 : oneIn(restlessness_) ? below(4) : habit_) {
      case 0: return Text{thread, " * ", room, " + ", term(room - lanes + 1, false)};
      case 1: return Text{'(', term(room, true), ") * ", count_, " + ", thread};
      case 2: return Text{thread, " + ", term(memory.size - count_ + 1, true)};
      default: return room < 3 ? thread : Text{thread, " * few + (", term(3, false), ") % few"};
    }
  }

  std::string element(const Memory& memory, bool isStored) { return memory.at(index(memory, isStored)); }
  int roomOf(const Memory& memory) const { return memory.isOwn ? memory.size : memory.size / count_; }

  /// Later memories come up more often. The output always does for one that is not found.
  Memory choose(FunctionRef<bool(const Memory&)> suits) {
    for (size_t i = scope_.memories.size(); i-- > 0;) {
      if (suits(scope_.memories[i]) && oneIn(2)) return scope_.memories[i];
    }
    return scope_.memories[1];
  }
  Memory target() {
    return choose([](const Memory& memory) { return !memory.isInput; });
  }
  /// One that has four neighbouring elements for each thread.
  Memory roomy(bool isStored, bool isGlobal = false) {
    return choose([&](const Memory& memory) {
      return memory.type == type_ && memory.row == 0 && roomOf(memory) >= 4 && !(isStored && memory.isInput) &&
             (!isGlobal || memory.scope == "global");
    });
  }

  // Values.

  static std::string cast(const std::string& value, const std::string& from, const std::string& to) {
    return from == to ? value : concat("T.Cast('", to, "', ", value, ')');
  }
  bool isFloat() const { return type_.find("float") != std::string::npos; }
  std::string literal(int value) const { return concat("T.", type_, '(', value, ')'); }
  std::string load(const Memory& memory) { return cast(element(memory, false), memory.type, type_); }

  std::string value(int depth) {
    switch (below(depth > 0 ? 14 : 7)) {
      case 0: return cast(Text{'(', thread_, " + ", term(16, false), ')'}, "int32", type_);
      case 1: return scope_.values.empty() ? literal(between(1, 9)) : pick(scope_.values);
      case 2: return load(scope_.memories[0]);
      case 7:
      case 8:
      case 9: return Text{'(', value(depth - 1), pick({" + ", " - "}), value(depth - 1), ')'};
      case 10: return Text{pick({"T.min(", "T.max("}), value(depth - 1), ", ", value(depth - 1), ')'};
      case 11:
      case 12: return Text{'(', value(depth - 1), isFloat() ? " - " : pick({" * ", " // ", " % "}), literal(3), ')'};
      case 13:
        return Text{pick({"T.Select(", "T.if_then_else("}), condition(), ", ", value(depth - 1), ", ", value(0), ')'};
      default: return load(choose([](const Memory&) { return true; }));
    }
  }

  std::string uniformData() { return concat("T.Cast('int32', ", scope_.memories[0].at(concat(below(4))), ") % 3"); }

  std::string uniformCondition() {
    const std::string left = oneIn(5) ? uniformData() : term(8, true);
    return Text{left, pick({" < ", " == ", " != ", " >= "}), pick({"0", "1", "2", "few"})};
  }

  std::string condition() {
    switch (below(8)) {
      case 0: return concat(thread_, " < ", between(1, count_));
      case 1: return Text{pick({"tx", "tx % 2", "tx // 32"}), " == ", below(2)};
      case 2: return Text{value(0), " < ", value(0)};
      case 3: return Text{'(', condition(), pick({" and ", " or ", " and not "}), condition(), ')'};
      case 4: return uniformCondition();
      default:
        return Text{thread_, " * 4 + ", term(4, false), pick({" < ", " < ", " >= ", " != "}),
                    pick<Text>({between(1, 4 * count_), 4 * between(1, count_), "m", "m * 4"})};
    }
  }

  // Definitions.

  /// Allocates a memory and gives every element a value.
  void allocate(bool isStaged = false) {
    const bool isShared = result_.hasThreads && !scope_.diverges && !oneIn(isStaged ? 6 : 3);
    const int room = pick({1, 1, 2, 4, 4});
    Memory memory{.name = fresh(isShared ? "S" : "L"), .size = isShared ? room * count_ : room, .type = type_};
    memory.isOwn = !isShared;
    memory.scope = isShared ? pick({"shared", "shared", "shared.dyn"}) : "local";
    if (!result_.hasThreads) memory.scope = pick({"local", "local", "global", "global", "shared"});
    if (isShared && count_ <= 32 && virtuals_ == 1 && oneIn(8)) memory.scope = "warp";
    if (memory.size % 2 == 0 && oneIn(5)) memory.row = 2;
    const Text shape = memory.row > 0 ? Text{memory.size / 2, ", 2"} : Text{memory.size, ','};
    const Text arguments{"((", shape, "), '", type_, "', scope='", memory.scope, "')"};
    // `lower-blocks` has to find the place of a buffer that opens the function.
    const bool opensFunction = oneIn(3);
    opensFunction ? declare({memory.name, " = T.alloc_buffer", arguments})
                  : line({memory.name, " = T.decl_buffer", arguments});

    const auto fill = [&] {
      const std::string var = fresh("q");
      const bool isStrided = oneIn(isStaged ? 6 : 3);
      inner({"for ", var, " in ", pick({"range", "T.unroll", "T.vectorized", "T.vectorized"}), '(', room, ')'}, [&] {
        const std::string spread =
            isStrided ? concat(var, " * ", count_, " + ", thread_) : concat(thread_, " * ", room, " + ", var);
        const int tiles = scope_.memories[0].size / (room * count_);
        const std::string copied =
            scope_.memories[0].at(Text{'(', term(tiles, true), ") * ", room * count_, " + ", spread});
        countedBy({var, room}, [&] {
          const std::string stored = oneIn(isStaged ? 8 : 3) ? value(1)
                                     : oneIn(4)
                                         ? Text{"T.if_then_else(", condition(), ", ", copied, ", ", literal(0), ')'}
                                         : copied;
          line({memory.at(isShared ? spread : var), " = ", stored});
        });
      });
    };
    if (opensFunction && !scope_.steadyLoop.empty() && oneIn(3)) {
      inner({"if ", scope_.steadyLoop, " == 0"}, fill);
    } else if (!isStaged && !scope_.steadyLoop.empty() && isShared && oneIn(2)) {
      inner({"with T.attr(", memory.name, ".data, 'double_buffer_scope', 1)"}, fill);
    } else if (isStaged && isShared && oneIn(6)) {
      inner("with T.attr(0, 'manifest_shared_memory_local_stage', 1)", fill);
    } else {
      fill();
    }
    scope_.memories.push_back(memory);
  }

  void declareView() {
    const Memory source =
        choose([&](const Memory& memory) { return memory.type == type_ && memory.row == 0 && memory.scope != "warp"; });
    Memory view = source;
    view.name = fresh("V");
    view.base.clear();
    const int room = roomOf(source);
    const bool isWindow = !source.isOwn && oneIn(4);
    view.isOwn |= isWindow;
    view.size = isWindow ? room : room % 2 == 0 && !oneIn(4) ? source.size / 2 : source.size;
    const auto pointer = [&] {
      const int slack = source.size - view.size;
      const std::string start = isWindow   ? Text{thread_, " * ", room}
                                : oneIn(2) ? Text{'(', term(2, true), ") * ", slack}
                                           : term(slack + 1, true);
      return concat("T.address_of(", source.at(start), ')');
    };
    std::string address = pointer();
    if (oneIn(4)) {
      address = Text{pick({"T.Select(", "T.if_then_else("}), uniformCondition(), ", ", address, ", ", pointer(), ')'};
    }
    if (type_ == "int32" && oneIn(5)) view.type = pick({"int16", "uint8", "uint32"});
    line({view.name, "_data: T.handle('", view.type, "', '", view.scope, "') = ", address});
    Text shape{'(', view.size, ",)"};
    std::string strides;
    if (view.size % 2 == 0 && oneIn(4)) {
      view.row = 2;
      shape = {'(', view.size / 2, ", 2)"};
      if (oneIn(2)) strides = concat(", strides=(1, ", view.size / 2, ')');
    }
    line({view.name, " = T.decl_buffer(", shape, ", '", view.type, "', data=", view.name, "_data, scope='", view.scope,
          '\'', strides, ')'});
    scope_.memories.push_back(view);
  }

  // Statements.

  void store(const Memory& memory) {
    hasStored_ |= memory.name == "B";
    const std::string place = element(memory, true);
    const std::string stored = oneIn(3) ? Text{cast(place, memory.type, type_), " + ", value(1)} : value(2);
    line({place, " = ", cast(stored, type_, memory.type)});
  }

  void storeVector() {
    const int lanes = pick({2, 3, 4, 4});
    const auto slice = [&](bool isStored) {
      const Memory memory = roomy(isStored);
      return Text{memory.name, "[T.Ramp(", memory.base, index(memory, isStored, lanes), ", 1, ", lanes, ")]"};
    };
    const std::string place = slice(true);
    const std::string first = slice(false);
    line({place, " = ",
          pick<Text>(
              {first,
               {first, " - ", slice(false)},
               {first, " + T.Broadcast(", value(0), ", ", lanes, ')'},
               {"T.Shuffle([", first, "], [", lanes - 1, std::string_view(", 0, 0, 1").substr(0, 3 * lanes - 3), "])"},
               {"T.if_then_else(", condition(), ", ", first, ", ", place, ')'}})});
  }

  void branch() {
    const bool isUniform = oneIn(4);
    const auto arm = [&] {
      scope_.diverges |= !isUniform;
      body();
    };
    inner({"if ", isUniform ? uniformCondition() : condition()}, arm);
    if (oneIn(3)) inner("else", arm);
  }

  /// Code that never runs, though no pass can know that. Whatever is moved out of it traps.
  void deadCode() {
    inner(pick<Text>({{"if ", thread_, " < m - 9"}, "if m > 9", {"for ", fresh("k"), " in range(m - 9)"}}), [&] {
      scope_.isDead = true;
      for (Memory& memory : scope_.memories) {
        if (memory.scope == "global" && memory.row == 0) memory.base += "m * 4096 + ";
      }
      body();
    });
  }

  void loop() {
    const std::string var = fresh("k");
    const int extent = pick({1, 2, 2, 3, 4, 4});
    // Virtual threads that diverge may be refused.
    const bool mayPart = virtuals_ == 1;
    switch (below(mayPart ? 9 : 6)) {
      case 2: {
        const int first = between(-2, 2), step = between(1, 2);
        return inner({"for ", var, " in range(", first, ", ", first + extent * step, step > 1 ? ", 2)" : ")"}, [&] {
          countedBy({concat("((", var, " - ", first, ") // ", step, ')'), extent}, [&] { body(); });
        });
      }
      case 0:
      case 1:
        return inner({"for ", var, " in T.vectorized(", pick<Text>({extent, 4, "1, 4"}), ')'}, [&] {
          countedBy({var, 4}, [&] { oneIn(3) ? body() : store(target()); });
        });
      case 6:
        return inner({"for ", var, " in range(",
                      pick<Text>({{thread_, " % 4"}, "tx % 2, 4", {"1, ", thread_, " % 5, 2"}, term(5, false)}), ')'},
                     [&] {
                       scope_.diverges = true;
                       countedBy({var, 4, false}, [&] { body(); });
                     });
      case 7:
        return inner({"for ", var, " in range(", extent, ')'}, [&] {
          scope_.diverges = true;
          countedBy({var, extent}, [&] { statement(); });
          nested({"if ", condition()}, [&] { line(pick({"break", "continue"})); });
          statement();
        });
      case 8:
        line({var, " = T.decl_buffer((1,), 'int32', scope='local')"});
        line({var, "[0] = ", term(4, false)});
        return inner({"while ", var, "[0] < 3"}, [&] {
          scope_.diverges = true;
          countedBy({var + "[0]", 3, false}, [&] { body(); });
          line({var, "[0] = ", var, "[0] + 1"});
        });
      default:
        return inner(
            {"for ", var, " in ",
             pick<Text>({{"range(", extent}, {"T.unroll(", extent}, "range(few", {"range(", uniformData()}}), ')'},
            [&] {
              scope_.steadyLoop = var;
              countedBy({var, std::max(extent, 3)}, [&] { body(); });
            });
    }
  }

  void pipeline() {
    const Scope outer = scope_;
    const std::string var = fresh("k");
    scope_.counters.push_back({var, 5});
    scope_.steadyLoop = var;
    pipelinedLoop(var, pick({"1", "2", "4", "5", "few", "few + 2", "few - 1"}), [&] {
      for (int staged = between(1, 2); staged > 0; --staged) allocate(/*isStaged=*/true);
      statements(below(2));
      keepResults(outer);
      if (oneIn(2)) store(target());
    });
    scope_ = outer;
  }

  /// The same threads under a new name, and perhaps fewer of them.
  void relaunch() {
    inner({"for tx in T.thread_binding(", between(1, scope_.columns), ", thread='threadIdx.x')"}, [&] {
      scope_.diverges = true;
      scope_.columns = 1;
      body();
    });
  }

  void allReduce() {
    const Memory result{.name = fresh("R"), .size = 1, .type = type_, .scope = "local", .isOwn = true};
    line({result.name, " = T.decl_buffer((1,), '", type_, "', scope='local')"});
    const Text reducer = isFloat() ? Text{"T.max(p, q), [T.min_value('", type_, "')"} : Text{"p + q, [", literal(0)};
    nested({"with T.attr(T.comm_reducer(lambda p, q: ", reducer, "]), 'reduce_scope', 0)"}, [&] {
      line({"T.tvm_thread_allreduce(T.uint32(1), ", value(1), ", True, ", result.name, "[0], ",
            rows_ > 1 ? pick({"tx", "ty", "tx, ty"}) : "tx", ')'});
    });
    scope_.memories.push_back(result);
  }

  void call() {
    const Text array{"T.Buffer((2,), '", type_, "', align=1)"};
    callee_ = concat("    @T.prim_func(private=True)\n    def inner_", name_, "(X: ", array, ", Y: ", array, "):\n",
                     "        for i in range(2):\n            Y[i] = X[1 - i] + Y[i]\n\n");
    const auto window = [&](bool isStored) {
      const Memory memory = roomy(isStored, /*isGlobal=*/true);
      return concat("T.address_of(", memory.at(index(memory, isStored, 2)), ')');
    };
    line({"Module.inner_", name_, '(', window(false), ", ", window(true), ')'});
  }

  void statement() {
    const int choice = below(depth_ < limit_ ? 32 : 18);
    if (choice == 0 && result_.hasThreads && virtuals_ == 1 && scope_.columns == columns_) return allReduce();
    if (choice == 1 && result_.hasThreads && !scope_.diverges) return line("T.tvm_storage_sync('shared')");
    if (choice == 2 && oneIn(3)) return call();
    if (const Memory memory = target(); choice == 3 && memory.type == "int32" && memory.scope != "warp") {
      return line({"T.atomic_add(T.address_of(", element(memory, false), "), ", cast(value(1), type_, "int32"), ')'});
    }
    if (choice == 4 || choice == 5) {
      const std::string name = fresh("x");
      const bool shuffles = result_.hasThreads && virtuals_ == 1 && count_ % 32 == 0 && !scope_.diverges;
      line({name, ": T.", type_, " = ",
            shuffles
                ? Text{"T.tvm_warp_shuffle_xor(T.uint32(4294967295), ", value(1), ", ", between(1, 31), ", 32, 32)"}
                : Text{value(1)}});
      scope_.values.push_back(name);
    }
    if (choice == 6 || choice == 7) declareView();
    if (choice == 8) return storeVector();
    if (choice >= 15 && choice < 21) allocate();
    if (choice == 21 && result_.hasThreads && oneIn(2)) return relaunch();
    if (choice == 24 && !scope_.isDead) return deadCode();
    if (choice >= 29) return pipeline();
    if (choice >= 24) return loop();
    if (choice >= 21) return branch();
    store(target());
  }

  void statements(int count) {
    for (; count > 0; --count) statement();
  }

  void body() {
    const Scope outer = scope_;
    statements(pick({1, 1, 2}));
    keepResults(outer);
  }

  const std::string type_ = pick({"int32", "int32", "int32", "int32", "int32", "int8", "uint8", "int16", "int64",
                                  "float32", "float16", "bfloat16"});
  const int columns_ = pick({2, 3, 4, 4, 4, 4, 8, 8, 8, 24, 32, 64});
  const int rows_ = columns_ < 32 ? pick({1, 1, 1, 2, 3}) : 1;
  const int blocks_ = pick({1, 1, 1, 2});
  const int habit_ = pick({0, 0, 0, 1, 1, 2, 3});
  /// One index in so many leaves the program's habit.
  const int restlessness_ = pick({2, 4, 20});
  int virtuals_ = 1;
  /// The threads of a block, virtual ones included, and the number of this one.
  int count_ = 0;
  std::string thread_;
  /// The depth at which statements stop nesting.
  size_t limit_ = 0;
  Scope scope_;
  /// Global temporaries, which the first kernel fills.
  std::vector<Memory> unfilled_;
  std::string callee_;
  bool hasStored_ = false;
};

}  // namespace

Generated generateStatements(int seed) { return StatementWriter(seed).program(); }

}  // namespace tirflat
