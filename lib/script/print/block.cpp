#include "script/print/printer.h"
#include "tirflat/ir/walk.h"

namespace tirflat::script {
namespace {

std::string_view blockMaker(const Printer& p) { return p.isClassic() ? "T.block" : "T.sblock"; }

/// Whether the axis is just a loop, with that loop's range.
bool isRemap(const Printer& p, const BlockAxis& axis) {
  const For* loop = axis.value && axis.value->as<Var>() ? p.loops.get(axis.value->as<Var>()) : nullptr;
  return loop && axis.kind <= AxisKind::Reduce && equal(axis.begin, loop->begin) && equal(axis.end, loop->end);
}

void printRemap(Printer& p, std::span<const BlockAxis> axes) {
  p.commaSeparated(axes, [&](const BlockAxis& axis) { p.out(p.names.define(axis.var)); });
  p.out(" = T.axis.remap(\"");
  for (const BlockAxis& axis : axes) p.out(axis.kind == AxisKind::Spatial ? 'S' : 'R');
  p.out("\", [");
  p.commaSeparated(axes, [&](const BlockAxis& axis) { print(p, axis.value); });
  p.out("])\n");
}

void printAxis(Printer& p, const BlockAxis& axis) {
  constexpr std::string_view kKinds[] = {"spatial", "reduce", "scan", "opaque"};
  const auto typed = [&](Expr e) { return p.build.convert(e, axis.var->type); };
  p.out(p.names.define(axis.var), " = T.axis.", kKinds[static_cast<size_t>(axis.kind)], '(');
  const Expr domain[] = {typed(axis.begin), typed(axis.end)};
  isLiteral(axis.begin, 0) ? print(p, domain[1]) : printTuple(p, domain);
  if (axis.value) p.out(", ", typed(axis.value));
  p.out(")\n");
}

void printAxes(Printer& p, std::span<const BlockAxis> axes) {
  while (!axes.empty()) {
    size_t run = 0;
    while (run < axes.size() && isRemap(p, axes[run])) ++run;
    p.startLine();
    run > 1 ? printRemap(p, axes.first(run)) : printAxis(p, axes[0]);
    axes = axes.subspan(run > 1 ? run : 1);
  }
}

/// Whether a region names something that the head of the block defines after it in TVM's order.
bool regionsComeLast(const Printer& p, const Block& block) {
  if (block.buffers.empty() && block.matches.empty()) return false;
  bool unnamed = false;
  const auto isUnnamed = [&](Expr e) {
    if (const auto* load = e->as<Load>()) return p.names.of(load->buffer).empty();
    return e->as<Var>() && p.names.of(e->as<Var>()).name.empty();
  };
  for (const std::span<const Region> regions : {block.reads, block.writes}) {
    for (const Region& region : regions) {
      unnamed |= p.names.of(region.buffer).empty();
      for (const Range& range : region.ranges) {
        unnamed |= findExpr(range.begin, isUnnamed) || (range.end && findExpr(range.end, isUnnamed));
      }
    }
  }
  return unnamed;
}

void printHead(Printer& p, const Block& block) {
  printAxes(p, block.axes);
  if (block.predicate && !isLiteral(block.predicate, 1)) p.line("T.where(", block.predicate, ')');
  const auto printAccesses = [&] {
    p.line("T.reads(", block.reads, ')');
    p.line("T.writes(", block.writes, ')');
  };
  const bool accessesLast = regionsComeLast(p, block);
  if (!accessesLast) printAccesses();
  if (!block.annotations.empty()) p.line(blockMaker(p), "_attr(", block.annotations, ')');
  for (const Buffer* buffer : block.buffers) printBlockBuffer(p, buffer);
  for (const Stmt match : block.matches) printMatch(p, match->cast<Bind>());
  if (accessesLast) printAccesses();
}

bool isImplicitRoot(const Block& block) {
  return block.name == kRootBlock && block.axes.empty() && !block.predicate && block.reads.empty() &&
         block.writes.empty() && block.annotations.empty() && block.matches.empty() && block.init.empty() &&
         !block.noRealize && (!block.buffers.empty() || needsRootBlock(block.body));
}

}  // namespace

void printBlock(Printer& p, const Block& block) {
  p.out("with ", blockMaker(p), '(', Quoted{block.name});
  block.noRealize ? p.out(", no_realize=True):\n") : p.out("):\n");
  const size_t scope = p.names.openScope();
  ++p.indent;
  printHead(p, block);
  if (!block.init.empty()) {
    p.startLine();
    p.out("with T.init()");
    printSuite(p, block.init);
  }
  printStatements(p, block.body);
  --p.indent;
  p.names.closeScope(scope);
}

void printFunctionBody(Printer& p, Body body) {
  const Block* root = body.size() == 1 ? body[0]->as<Block>() : nullptr;
  if (root && !isImplicitRoot(*root)) root = nullptr;
  if (root || (p.hasBlocks && needsRootBlock(body))) p.statement("# with ", blockMaker(p), "(\"root\"):");
  if (!root) return printStatements(p, body);
  for (const Buffer* buffer : root->buffers) printBlockBuffer(p, buffer);
  printStatements(p, root->body);
}

}  // namespace tirflat::script
