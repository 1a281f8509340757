// Loops. On the host, those whose iterations look independent become regions, which the machine runs faster.

#include <algorithm>
#include <map>

#include "interp/compiler.h"
#include "interp/profiler.h"
#include "tirflat/ir/walk.h"

namespace tirflat::interp {
namespace {

constexpr uint8_t kBreak = Machine::jumpBit(JumpKind::Break);
constexpr uint8_t kContinue = Machine::jumpBit(JumpKind::Continue);

/// The next value of a loop's variable, which stops at `end` so that it cannot overflow.
Word stepped(Word value, Word step, Word end) {
  return static_cast<uint64_t>(end) - static_cast<uint64_t>(value) > static_cast<uint64_t>(step) ? value + step : end;
}

}  // namespace

Compiler::LoopBody Compiler::loopBody(Body stmts, const For* loop) {
  const int64_t jumpsBefore = jumpCount_;
  const Override statements(statementCount_, 0);
  const Code code = capture([&] {
    observeIteration(*this, loop);
    body(stmts);
  });
  return {code, std::max<int64_t>(statementCount_, 1), jumpCount_ != jumpsBefore};
}

void Compiler::serialLoop(const For& node) {
  const LoopSurvey::Verdict verdict = perLane() == 0 ? survey_.of(node) : LoopSurvey::Verdict();
  if (verdict.laneLoops > 0) return laneLoops(node, verdict.laneLoops);
  const Reg begin = scalar(node.begin);
  const Reg end = scalar(node.end);
  const Reg step = stepOf(node);
  const Reg counter = fresh(begin.axes | step.axes | (end.axes != 0 ? kAnyLane : 0), begin.isData || step.isData);
  define(node.var, {counter});
  frame_->data.bindPosition(node.var);
  const Override enclosing(loops_, arena_.make(Enclosing{node.var->name, counter, loops_}));
  const RegionStart start{uses_.size(), memoryCount_};
  const LoopBody inner = loopBody(node.body, &node);
  const Where at = where(node.loc);
  const bool isChecked = runsAsTasks(node) && mode().races.tasks && perLane() == 0;
  if (verdict.looksIndependent || isChecked) {
    Region whole = region(node, isChecked ? Region::Kind::ParallelLoop : Region::Kind::Loop, start);
    whole.isIndependent = verdict.looksIndependent && isIndependent(node);
    return emit([=](Machine& m) {
      if (m[end] <= m[begin]) return;
      const Mask looping(m, kBreak);
      const uint64_t last = (static_cast<uint64_t>(m[end]) - m[begin] - 1) / m[step];
      m.iterate(whole, static_cast<int64_t>(std::min<uint64_t>(last + 1, INT64_MAX)),
                [&](Machine& core, int64_t number) {
                  core[counter] = static_cast<Word>(core[begin] + static_cast<uint64_t>(number) * core[step]);
                  core.countSteps(inner.steps, 1, at);
                  inner.jumps ? core.runCatching(inner.code, kContinue) : core.run(inner.code);
                });
    });
  }
  if (counter.axes == 0 && !inner.jumps) {
    return emit([=](Machine& m) {
      for (Word& i = m[counter] = m[begin]; i < m[end]; i = stepped(i, m[step], m[end])) {
        m.countSteps(inner.steps, m.active().size(), at);
        m.run(inner.code);
      }
    });
  }
  assign(counter, begin);
  Reg goesOn;
  const Code test = capture([&] { goesOn = compare(BinaryOp::Less, counter, end, kInt64); });
  const auto next = [](Machine&, Lane, Word value, Word by, Word limit) { return stepped(value, by, limit); };
  maskedLoop(test, goesOn, inner, capture([&] { assign(counter, map(next, counter, step, end)); }), node.loc);
}

/// For a perfect nest of `depth` loops.
void Compiler::laneLoops(const For& node, int depth) {
  SmallVector<const For*> nest{&node};
  while (std::ssize(nest) < depth) nest.push_back(&nest.back()->body[0]->cast<For>());
  SmallVector<LaneLoops::Loop> loops;
  for (const For* loop : nest) loops.push_back({{}, scalar(loop->begin), scalar(loop->end)});
  const Override lanes(inLanes_, true);
  const Override enclosing(loops_, loops_);
  const Where at = where(node.loc);
  mostColumns_ = 0;
  for (size_t i = 0; i < nest.size(); ++i) {
    loops[i].counter = fresh(kAnyLane, loops[i].begin.isData);
    define(nest[i]->var, {loops[i].counter});
    frame_->data.bindPosition(nest[i]->var);
    loops_ = arena_.make(Enclosing{nest[i]->var->name, loops[i].counter, loops_});
  }
  const RegionStart start{uses_.size(), memoryCount_};
  const LoopBody inner = loopBody(nest.back()->body);
  Region whole = region(node, Region::Kind::Loop, start);
  whole.isIndependent = std::ranges::all_of(nest, [&](const For* loop) { return isIndependent(*loop); });
  emit([all = LaneLoops{whole, keep<LaneLoops::Loop>(loops), inner.code, inner.steps, mostColumns_, at}](Machine& m) {
    m.iterate(all);
  });
}

/// For a loop or a kernel that has just been compiled.
Region Compiler::region(const For& node, Region::Kind kind, RegionStart start) {
  Region result{node.loc, kind, start.memories};
  std::map<uint32_t, size_t> written;
  const std::span<const Use> uses = std::span(uses_).subspan(start.uses);
  for (const auto [id, writes] : uses) {
    if (!writes || id > start.memories) continue;
    result.writesAnywhere |= id == 0;
    // A block has its own copies of the other kinds.
    if (id != 0 && (kind != Region::Kind::Grid || machine_.memory(id).kind == MemoryKind::Global)) written[id];
  }
  for (const auto [id, writes] : uses) {
    if (const auto entry = written.find(id); entry != written.end() && !writes) ++entry->second;
  }
  SmallVector<Region::Written> list;
  for (const auto& [id, count] : written) list.push_back({id, count});
  result.written = keep<Region::Written>(list);
  return result;
}

bool Compiler::isIndependent(const For& node) const {
  if (!mode().samples) return false;
  std::map<const Memory*, const Buffer*> names;
  const auto isDistinct = [&](const Buffer* buffer) {
    const Memory* memory = originOf(buffer->data);
    return memory && buffer->strides.empty() && !buffer->layout && !buffer->autoBroadcast &&
           names.emplace(memory, buffer).second;
  };
  return runsAsTasks(node) || (!findStmt<Bind, Declare>(node.body) && isPlainlyIndependent(node, isDistinct));
}

Reg Compiler::stepOf(const For& node) {
  if (!node.step) return constant(1);
  const Reg step = scalar(node.step);
  require(compare(BinaryOp::Greater, step, constant(0), kInt64), node.loc, [step](Machine& m, Lane lane) {
    return concat("a loop's step must be positive, but is ", m.column(step)[lane]);
  });
  return step;
}

void Compiler::whileLoop(const While& node) {
  Reg goesOn;
  const Code test = capture([&] { goesOn = scalar(node.condition); });
  maskedLoop(test, goesOn, loopBody(node.body), {}, node.loc);
}

void Compiler::maskedLoop(Code test, Reg goesOn, const LoopBody& inner, Code next, SourceLoc loc) {
  emit([=, at = where(loc)](Machine& m) {
    Mask looping(m, kBreak);
    while (true) {
      m.run(test);
      const Column truth = m.column(goesOn);
      if (!looping.keep([&](Lane lane) { return truth[lane] != 0; })) return;
      m.countSteps(inner.steps + 1, m.active().size(), at);
      m.runCatching(inner.code, kContinue);
      if (m.active().empty()) return;
      m.run(next);
    }
  });
}

}  // namespace tirflat::interp
