// Keeps a thread that returns, or leaves a loop, in step with the others, and idle, for where they need it to take
// part:
//
//   for k in range(4):                running[0] = True
//       if t + k >= n:                for k in range(4):
//           return              =>        if running[0]:
//       ...                                   if t + k >= n:
//                                                 running[0] = False
//                                             if running[0]:
//                                                 ...
//
// Loops run to their end, so that all threads still agree on the iteration.

#include "passes/gpu/lower_gpu.h"
#include "tirflat/analysis/control_flow.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

/// The first jump of that kind out of `body`.
Stmt findJump(Body body, JumpKind kind) {
  const auto jumps = [&](Stmt s) { return s->as<Jump>() && s->cast<Jump>().jumpKind == kind; };
  return findStmt(body, jumps, [&](Stmt s) { return kind == JumpKind::Return || !isLoop(s); });
}

class JumpGuarder {
 public:
  JumpGuarder(Builder& build, JumpKind kind) : build_(build), kind_(kind) {}

  Body run(Body body) { return withFlag(guard(body, /*isLast=*/true)); }
  Body runOnLoop(Stmt loop) { return withFlag(build_.list({guardWithin(loop, /*isLast=*/false)})); }

 private:
  Body withFlag(Body guarded) {
    if (!running_) return guarded;
    StmtList out = definition_;
    out.push_back(build_.store(running_, build_.boolean(true)));
    out.append(guarded);
    return build_.list(out);
  }

  const Load* running() { return running_ ? running_ : running_ = build_.defineCell("running", kBool, definition_); }

  /// Nothing follows a body that `isLast`, so a jump only has to skip the rest of it.
  Body guard(Body body, bool isLast) {
    size_t first = 0;
    while (first < body.size() && !findJump(only(body[first]), kind_)) ++first;
    if (first == body.size()) return body;
    StmtList out(body.first(first));
    const Stmt s = body[first];
    const Body rest = body.subspan(first + 1);
    const auto* branch = s->as<If>();
    build_.loc = s->loc;
    if (const auto* jump = s->as<Jump>()) {
      if (jump->value && jump->value->effect == Effect::ChangesState) out.push_back(build_.evaluate(jump->value));
      if (!isLast) out.push_back(build_.store(running(), build_.boolean(false)));
    } else if (isLast && branch && branch->elseBody.empty() && branch->thenBody.back()->as<Jump>() &&
               findJump(branch->thenBody.last(1), kind_)) {
      const Body leaving = guard(branch->thenBody, true);
      const Body staying = guard(rest, true);
      out.push_back(leaving.empty() ? build_.ifThen(build_.negation(branch->condition), staying)
                                    : build_.ifThen(branch->condition, leaving, staying));
    } else {
      out.push_back(guardWithin(s, isLast && rest.empty()));
      if (!rest.empty()) out.push_back(build_.ifThen(running(), guard(rest, isLast)));
    }
    return build_.list(out);
  }

  Stmt guardWithin(Stmt s, bool isLast) {
    if (const auto* original = s->as<If>()) {
      If branch = *original;
      branch.thenBody = guard(branch.thenBody, isLast);
      branch.elseBody = guard(branch.elseBody, isLast);
      return build_.stmt(branch);
    }
    if (const auto* original = s->as<For>()) {
      For loop = *original;
      loop.body = build_.list({build_.ifThen(running(), guard(loop.body, false))});
      if (loop.loopKind == LoopKind::Vectorized) loop.loopKind = LoopKind::Serial;
      return build_.stmt(loop);
    }
    if (const auto* original = s->as<While>()) {
      While loop = *original;
      loop.condition = build_.both(running(), loop.condition);
      loop.body = guard(loop.body, false);
      return build_.stmt(loop);
    }
    return build_.withBody(s->cast<Attr>(), guard(s->cast<Attr>().body, isLast));
  }

  Builder& build_;
  const JumpKind kind_;
  StmtList definition_;
  const Load* running_ = nullptr;
};

}  // namespace

Stmt findReturn(Body body) { return findJump(body, JumpKind::Return); }

Body guardReturns(Builder& build, Body body) { return JumpGuarder(build, JumpKind::Return).run(body); }

Body guardExits(Builder& build, Stmt loop) {
  const auto guarded = [&](auto node) {
    node.body = JumpGuarder(build, JumpKind::Continue).run(node.body);
    const Stmt s = build.stmt(node);
    return findJump(node.body, JumpKind::Break) ? JumpGuarder(build, JumpKind::Break).runOnLoop(s) : build.list({s});
  };
  return loop->as<For>() ? guarded(loop->cast<For>()) : guarded(loop->cast<While>());
}

Stmt testInBody(Builder& build, While loop) {
  Jump leave;
  leave.jumpKind = JumpKind::Break;
  StmtList body{build.ifThen(build.negation(loop.condition), {build.stmt(leave)})};
  body.append(loop.body);
  loop.condition = build.boolean(true);
  return build.withBody(loop, body);
}

}  // namespace tirflat
