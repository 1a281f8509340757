// Blocks: `with T.block(...)`, and the statements that fill in its head.

#include <algorithm>
#include <utility>

#include "script/read/reader.h"
#include "script/syntax.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat::script {
namespace {

void openBlock(Reader& r, const Arguments& arguments) {
  const auto [name, noRealize] = arguments.match({"name", "no_realize"}, 0);
  Block* node = r.openStatement<Block>(arguments.loc);
  node->name = name ? toString(name) : "";
  node->noRealize = toBool(noRealize);
  OpenBlock& block = r.blocks.emplace_back();
  block.node = node;
  block.firstVar = r.function.varCount;
  block.firstBuffer = r.function.bufferCount;
  r.sawBlock = true;
}

/// The head of a block cannot name its axes, so each is replaced by its value.
Expr withoutAxes(Reader& r, const OpenBlock& block, Expr e) {
  const auto isAxis = [&](Expr part) { return part->as<Var>() && part->cast<Var>().id >= block.firstVar; };
  if (block.axes.empty() || !findExpr(e, isAxis)) return e;
  SmallVector<Replacement> values;
  for (const BlockAxis& axis : block.axes) {
    if (axis.value) values.push_back({axis.var, axis.value});
  }
  const Expr result = substitute(r.build, e, values);
  checkShareable(Value::of(result, e->loc));
  return result;
}

void addAxis(Reader& r, AssignedName assigned, AxisKind kind, Range domain, Expr value) {
  OpenBlock& block = r.blocks.back();
  if (!value && !block.node->noRealize) fail(assigned.loc, "the axis '", assigned.symbol->text, "' needs a value");
  if (value) value = withoutAxes(r, block, value);
  const Var* var = r.at(assigned.loc).var(assigned.symbol->text, unifyIndices(r, {&domain.begin, &domain.end, &value}));
  block.axes.push_back({var, kind, domain.begin, domain.end, value});
  r.bind(assigned, var);
}

void defineAxis(Reader& r, const StatementCall& call, AssignedNames names, AxisKind kind) {
  const auto [domain, binding, dtype] = call.arguments.match({"dom", "binding", "dtype"}, 1);
  if (!names.empty()) expectNames(call, names, 1);
  const Range range = toDomain(r, domain);
  const AssignedName assigned = names.empty() ? AssignedName{r.symbols.intern("v"), call.arguments.loc} : names[0];
  addAxis(r, assigned, kind, range, binding ? toIndex(r, binding) : nullptr);
}

void remapAxes(Reader& r, const StatementCall& call, AssignedNames names) {
  const auto [letters, bindings, dtype] = call.arguments.match({"kinds", "bindings", "dtype"}, 2);
  const std::string_view kinds = toString(letters);
  const Values loops = itemsOf(bindings);
  if (kinds.size() != loops.size())
    fail(letters.loc, "there are ", kinds.size(), " letters for ", loops.size(), " loops");
  expectNames(call, names, loops.size());
  for (size_t i = 0; i < loops.size(); ++i) {
    if (kinds[i] != 'S' && kinds[i] != 'R') fail(letters.loc, "each letter is S for spatial or R for reduce");
    const For* loop = loops[i].as<Var>() ? r.vars.get(loops[i].as<Var>()).loop : nullptr;
    if (!loop)
      fail(loops[i].loc, "T.axis.remap takes loop variables; for any other value use T.axis.spatial or T.axis.reduce");
    addAxis(r, names[i], kinds[i] == 'S' ? AxisKind::Spatial : AxisKind::Reduce, {loop->begin, loop->end}, loop->var);
  }
}

bool isDefinedAtHead(const Reader& r, const Buffer* buffer) {
  const OpenBlock& block = r.blocks.back();
  return buffer->id < block.firstBuffer ||
         std::find(block.buffers.begin(), block.buffers.end(), buffer) != block.buffers.end() ||
         std::any_of(block.matches.begin(), block.matches.end(),
                     [&](Stmt s) { return s->cast<Bind>().view == buffer; });
}

/// People write `T.reads` below the lets that it uses, and TVM prints it above the buffers that it reads.
/// A range that needs either becomes the whole dimension.
Region widenedToHead(Reader& r, Region region) {
  const auto lacksMemory = [&](Expr e) {
    return e->as<Load>() && r.vars.get(e->cast<Load>().buffer->data).state == VarInfo::State::Unbound;
  };
  const auto isKnown = [&](Expr e) {
    return !e || (precedesBody(r, e) && (e->effect == Effect::Pure || !findExpr(e, lacksMemory)));
  };
  const auto isAtHead = [&](const Range& range) { return isKnown(range.begin) && isKnown(range.end); };
  if (std::all_of(region.ranges.begin(), region.ranges.end(), isAtHead)) return region;
  SmallVector<Range> ranges(region.ranges);
  for (size_t d = 0; d < ranges.size(); ++d) {
    if (isAtHead(ranges[d])) continue;
    const Expr size = region.buffer->shape[d];
    ranges[d] = {r.build.constant(0, size->type), size};
  }
  return {region.buffer, r.build.list(ranges)};
}

std::span<const Region> toRegions(Reader& r, const Arguments& arguments, bool& given) {
  if (std::exchange(given, true)) fail(arguments.loc, "the block has a T.", arguments.callee, " already");
  SmallVector<Region> regions;
  for (const Value& argument : arguments.positional) {
    for (const Value& item : itemsOf(argument)) {
      // TileLang goes on naming the buffers that it has replaced.
      if (r.module.dialect != Dialect::Classic && item.is(Kind::Subscript) && !item.subscript->hasStorage) continue;
      const Region region = toRegion(r, item);
      if (r.atBlockHead() || isDefinedAtHead(r, region.buffer)) regions.push_back(widenedToHead(r, region));
    }
  }
  return r.build.list(regions);
}

}  // namespace

bool precedesBody(Reader& r, Expr e) {
  const OpenBlock& block = r.blocks.back();
  if (r.atBlockHead()) return true;
  return !findExpr(e, [&](Expr part) {
    if (part->kind == ExprKind::Load) return true;
    const Var* var = part->as<Var>();
    if (!var || var->id < block.firstVar || r.vars.get(var).state != VarInfo::State::Defined) return false;
    for (const BlockAxis& axis : block.axes) {
      if (axis.var == var) return false;
    }
    return true;
  });
}

void executeInBlock(Reader& r, const StatementCall& call, AssignedNames names) {
  const Arguments& arguments = call.arguments;
  if (call.kind < BuiltinKind::SpatialAxis) expectNames(call, names, 0);
  if (call.kind == BuiltinKind::Block) return openBlock(r, arguments);
  OpenBlock& block = r.blocks.back();
  if (!block.node) fail(arguments.loc, "'", arguments.callee, "' belongs in a block");
  Block& node = *block.node;
  switch (call.kind) {
    case BuiltinKind::SpatialAxis: return defineAxis(r, call, names, AxisKind::Spatial);
    case BuiltinKind::ReduceAxis: return defineAxis(r, call, names, AxisKind::Reduce);
    case BuiltinKind::ScanAxis: return defineAxis(r, call, names, AxisKind::Scan);
    case BuiltinKind::OpaqueAxis: return defineAxis(r, call, names, AxisKind::Opaque);
    case BuiltinKind::Remap: return remapAxes(r, call, names);
    case BuiltinKind::Reads: node.reads = toRegions(r, arguments, block.hasReads); break;
    case BuiltinKind::Writes: node.writes = toRegions(r, arguments, block.hasWrites); break;
    case BuiltinKind::Init:
      if (!node.init.empty()) fail(arguments.loc, "the block has a T.init already");
      return r.openBody(nullptr, node.init, arguments.loc);
    case BuiltinKind::Where: {
      if (node.predicate) fail(arguments.loc, "the block has a T.where already; join the conditions with 'and'");
      const Expr condition = toOptionalCondition(r, arguments.match({"predicate"}, 1)[0]);
      node.predicate = condition ? withoutAxes(r, block, condition) : nullptr;
      break;
    }
    default: {
      SmallVector<Annotation> entries(node.annotations);
      entries.append(toAnnotations(r, arguments.match({"attrs"}, 1)[0]));
      node.annotations = withoutRepeats(r, entries);
    }
  }
}

void closeBlock(Reader& r) {
  const OpenBlock& block = r.blocks.back();
  Block& node = *block.node;
  node.axes = r.build.list(block.axes);
  node.buffers = r.build.list(block.buffers);
  node.matches = r.build.list(block.matches);
  if ((!block.hasReads || !block.hasWrites) && node.name != kRootBlock) inferRegions(r, block);
  r.blocks.pop_back();
}

}  // namespace tirflat::script
