// Schedules pass the result of a reduction to the block's threads through shared memory. An all-reduce leaves it in
// every thread of the group, so a thread that reads only its own group's result can keep that, and needs no barrier.

#include <algorithm>

#include "passes/blocks/lower_blocks.h"
#include "tirflat/analysis/accesses.h"
#include "tirflat/analysis/kernel.h"

namespace tirflat {
namespace {

bool realizesShared(Stmt s) {
  const auto* realize = s->as<Realize>();
  return realize && realize->allocates && realize->scope.empty() &&
         realize->region.buffer->scope().kind == MemoryKind::Shared;
}

/// Whether the store is in a reduction that every thread takes part in: its predicate holds back only terms.
bool allTakePart(const Accesses& accesses, const Uniformity& uniformity, const Access& store) {
  int around = accesses.statements[store.statement].parent;
  const Block* block = around < 0 ? nullptr : accesses.statements[around].stmt->as<Block>();
  if (!block) return false;
  while ((around = accesses.statements[around].parent) >= 0) {
    const Stmt s = accesses.statements[around].stmt;
    if (s->as<If>() || s->as<While>() || uniformity.diverges(s)) return false;
  }
  const auto differsOtherwise = [&](Expr e) {
    const Var* var = e->as<Load>() ? e->cast<Load>().buffer->data : e->as<Var>();
    const auto reduces = [&](const BlockAxis& axis) { return mentions(axis.value, var); };
    return uniformity.isDivergent(var) && std::ranges::none_of(block->axes, reduces);
  };
  return !block->predicate || !findExpr(block->predicate, differsOtherwise);
}

/// Whether a thread names the same element all through the kernel.
bool keepsToElement(const Accesses& accesses, Exprs indices, Exprs first) {
  const auto moves = [&](Expr e) {
    if (!e->as<Var>()) return e->as<Load>() != nullptr;
    const ControlSite* const* definition = accesses.defined.find(e->as<Var>());
    const For* loop = definition && *definition ? (*definition)->loop : nullptr;
    return !loop || loop->var != e || !isLaunch(*loop);
  };
  for (size_t d = 0; d < indices.size(); ++d) {
    if (findExpr(indices[d], moves) || constantDifference(indices[d], first[d]) != 0) return false;
  }
  return true;
}

}  // namespace

VarMap<bool> findPrivateResults(Builder& build, const Uniformity& uniformity) {
  if (!findStmt(build.function().body, &realizesShared)) return {};
  Aliases aliases(build);
  const Accesses accesses(build, aliases, build.function().body);
  VarMap<bool> isPrivate;
  for (const Accesses::Statement& statement : accesses.statements) {
    if (!realizesShared(statement.stmt)) continue;
    const Buffer* buffer = statement.stmt->cast<Realize>().region.buffer;
    const RootAccesses* root = accesses.find(buffer->data);
    if (!root) continue;
    isPrivate[buffer->data] = std::ranges::all_of(root->accesses, [&](const Access* access) {
      return access->buffer == buffer && !access->call &&
             keepsToElement(accesses, access->indices, root->accesses[0]->indices) &&
             (!access->writes() || allTakePart(accesses, uniformity, *access));
    });
  }
  return isPrivate;
}

}  // namespace tirflat
