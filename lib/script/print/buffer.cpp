// The definitions of buffers, which is where the dialects differ most.

#include <algorithm>

#include "script/print/printer.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"

namespace tirflat::script {
namespace {

void printOnAxis(Printer& p, Expr value, std::string_view axis) {
  print(p, value, axis == kMemoryAxis ? tighter(Precedence::Sum) : Precedence::Product);
  if (axis != kMemoryAxis) p.out(" @ Axis.", axis);
}

void printIters(Printer& p, std::string_view kind, std::span<const TileIter> iters) {
  const std::string_view open = iters.size() == 1 ? "" : "(";
  const std::string_view close = iters.size() == 1 ? "" : ")";
  p.out("T.", kind, '[', open);
  p.commaSeparated(iters, [&](const TileIter& iter) { print(p, iter.extent); });
  p.out(close, ':', open);
  p.commaSeparated(iters, [&](const TileIter& iter) { printOnAxis(p, iter.stride, iter.axis); });
  p.out(close, ']');
}

void printTile(Printer& p, const TileLayout& layout) {
  if (layout.shard.empty() && layout.replica.empty()) {
    p.out("T.TileLayout.from_iters(offset={");
    p.commaSeparated(layout.offsets,
                     [&](const TileOffset& offset) { p.out("Axis.", offset.axis, ": ", offset.value); });
    return p.out("})");
  }
  p.out("T.TileLayout(");
  if (!layout.shard.empty()) printIters(p, "S", layout.shard);
  if (!layout.shard.empty() && !layout.replica.empty()) p.out(" + ");
  if (!layout.replica.empty()) printIters(p, "R", layout.replica);
  for (const TileOffset& offset : layout.offsets) {
    p.out(" + ");
    printOnAxis(p, offset.value, offset.axis);
  }
  p.out(')');
}

void printLayout(Printer& p, const TileLayout& layout) {
  if (!layout.swizzle) return printTile(p, layout);
  const Swizzle& swizzle = *layout.swizzle;
  const bool hasTile = !layout.shard.empty() || !layout.replica.empty() || !layout.offsets.empty();
  hasTile ? p.out("T.ComposeLayout(") : p.out("T.SwizzleLayout(");
  p.out(swizzle.perElement, ", ", swizzle.length, ", ", swizzle.atomLength);
  if (hasTile) {
    p.out(", ");
    printTile(p, layout);
  }
  swizzle.inner ? p.out(')') : p.out(", swizzle_inner=False)");
}

void printSizes(Printer& p, Exprs sizes, bool quotes) {
  if (!quotes) return printTuple(p, sizes);
  const auto isLocal = [&](Expr e) { return e->as<Var>() && !p.isTypeVariable.get(e->as<Var>()); };
  p.out('(');
  p.commaSeparated(sizes, [&](Expr size) {
    const std::string_view quote = size->kind != ExprKind::IntImm && findExpr(size, isLocal) ? "\"" : "";
    p.out(quote, size, quote);
  });
  sizes.size() == 1 ? p.out(",)") : p.out(')');
}

/// Whether the shape, the type and the scope say all that there is to say.
bool isPlain(const Buffer& buffer) {
  return buffer.strides.empty() && !buffer.elemOffset && !buffer.layout && !buffer.autoBroadcast &&
         buffer.axisSeparators.empty() && buffer.keywords.empty() && buffer.offsetFactor == 1 &&
         buffer.alignment == Buffer::kDefaultAlignment;
}

/// `p = T.allocate(...)`, the only classic spelling that takes a condition, annotations or contents.
void printPointerAllocation(Printer& p, const Allocate& allocate, bool needsView) {
  const Buffer& buffer = *allocate.buffer;
  if (needsView) p.names.define(&buffer);
  p.startStatement();
  p.out(p.names.define(buffer.data, needsView ? p.build.text(buffer.name, "_data") : buffer.data->name));
  Expr span = isPlain(buffer) ? nullptr : spanOf(p.build, buffer);
  if (span && buffer.elemOffset) span = p.build.add(span, buffer.elemOffset);
  const Exprs extents = span ? Exprs(&span, 1) : buffer.shape;
  const bool isConstant = !allocate.contents.empty();
  isConstant ? p.out(" = T.allocate_const([") : p.out(" = T.allocate([");
  p.commaSeparated(isConstant ? allocate.contents : extents,
                   [&](Expr e) { isConstant ? printBareLiteral(p, e) : print(p, e); });
  p.out("], ", buffer.dtype);
  isConstant ? p.out(", [", extents, ']') : p.out(", ", Quoted{buffer.scope().name});
  if (!isConstant && allocate.condition && !isLiteral(allocate.condition, 1)) p.out(", ", allocate.condition);
  printAnnotations(p, allocate.annotations);
  p.out(")\n");
  if (needsView) p.statement(&buffer, " = T.decl_buffer(", BufferDescription{buffer, {.withData = true}}, ')');
}

/// Later dialects have no constant data, but stores mean the same.
void printContentsAsStores(Printer& p, const Allocate& allocate) {
  const Buffer* buffer = allocate.buffer;
  ExprList indices(buffer->shape);
  for (size_t i = 0; i < allocate.contents.size(); ++i) {
    auto rest = static_cast<int64_t>(i);
    for (size_t d = buffer->rank(); d-- > 0;) {
      const int64_t size = std::max<int64_t>(literalValue(buffer->shape[d]).value_or(1), 1);
      indices[d] = p.build.index(rest % size);
      rest /= size;
    }
    p.startStatement();
    printElement(p, buffer, indices);
    p.out(" = ", allocate.contents[i], '\n');
  }
}

void printBoundVariables(Printer& p, const Bind& bind) {
  for (const Var* var : bind.defines) p.line(FreeVariable{var, p.names.define(var)});
}

/// `T.Buffer(...)` with no data, for the statement that follows to give it storage.
void printUnbound(Printer& p, const Buffer* buffer) {
  const bool isAnnounced = p.names.isAnnounced(buffer);
  const std::string_view name = p.names.defineOwner(buffer);
  if (!isAnnounced) p.statement(name, " = T.Buffer(", BufferDescription{*buffer}, ')');
}

}  // namespace

// What a pass made is printed in any dialect, so that every stage can be read again. Converting is a promise that
// TVM can read the result.
void refuseConversion(const Printer& p, bool meaningless, SourceLoc loc, std::string_view what) {
  if (!meaningless || !p.converts()) return;
  fail(loc, "the ", p.isClassic() ? "classic" : "tirx", " dialect has no ", what, "; add '-p flatten' to remove it");
}

void print(Printer& p, const BufferDescription& description) {
  const auto& [buffer, style] = description;
  printSizes(p, buffer.shape, style.quotesSizes);
  if (style.alwaysDType || buffer.dtype != kFloat32) p.out(", ", buffer.dtype);
  if (style.withData) p.out(", data=", buffer.data);
  if (!buffer.strides.empty()) {
    p.out(", strides=");
    printSizes(p, buffer.strides, style.quotesSizes);
  }
  if (buffer.elemOffset && !isLiteral(buffer.elemOffset, 0)) {
    p.out(", elem_offset=", buffer.elemOffset);
  } else if (buffer.offsetFactor != 1 && !style.isStorage) {
    p.out(", elem_offset=0");
  }
  if (style.withScope && buffer.scope() != Scope{}) p.out(", scope=", Quoted{buffer.scope().name});
  if (buffer.alignment != Buffer::kDefaultAlignment) p.out(", align=", buffer.alignment);
  if (buffer.offsetFactor != 1) p.out(", offset_factor=", buffer.offsetFactor);
  if (buffer.autoBroadcast) p.out(", buffer_type=\"auto\"");
  if (!buffer.axisSeparators.empty()) p.out(", axis_separators=[", buffer.axisSeparators, ']');
  if (buffer.layout) {
    refuseConversion(p, p.isClassic(), buffer.loc, "layout");
    p.out(", layout=");
    printLayout(p, *buffer.layout);
  } else if (p.hasDefaultLayouts && !buffer.strides.empty()) {
    p.out(", layout=None");
  }
  if (!p.isClassic()) printKeywords(p, buffer.keywords);
}

void print(Printer& p, const Buffer* buffer) {
  if (p.usesOwnNames) return p.out(buffer->name);
  if (const std::string_view name = p.names.of(buffer); !name.empty()) return p.out(name);
  // Either its allocation named only the pointer, or it is an attribute's node and is not defined here.
  const Namer::Spelling data = p.names.of(buffer->data);
  const bool withData = !data.name.empty();
  const std::string_view name = withData ? p.names.define(buffer, data.name) : p.names.announce(buffer);
  const std::string_view maker = withData && !p.isClassic() ? "decl_buffer" : "Buffer";
  p.insertDeclaration(name, " = T.", maker, '(', BufferDescription{*buffer, {.withData = withData}}, ')');
  p.out(name);
}

void printAllocate(Printer& p, const Allocate& allocate) {
  const Buffer& buffer = *allocate.buffer;
  if (p.isClassic() && !buffer.layout) {
    const bool onlyPointer = allocate.asPointer && isPlain(buffer);
    const bool isConditional = allocate.condition && !isLiteral(allocate.condition, 1);
    if (onlyPointer || isConditional || !allocate.annotations.empty() || !allocate.contents.empty()) {
      return printPointerAllocation(p, allocate, !onlyPointer);
    }
  }
  // Memory that is allocated although its condition is false does no harm.
  std::string_view maker = p.isClassic() ? "decl_buffer" : "alloc_buffer";
  if (p.dialect == Dialect::Tirx && buffer.scope().name == "shared") maker = "alloc_shared";
  if (p.dialect == Dialect::Tirx && buffer.scope().name == "local") maker = "alloc_local";
  p.startStatement();
  p.out(p.names.defineOwner(&buffer), " = T.", maker, '(',
        BufferDescription{buffer, {.isStorage = true, .withScope = maker.ends_with("buffer")}});
  printAnnotations(p, allocate.annotations);
  p.out(")\n");
  printContentsAsStores(p, allocate);
}

void printDeclare(Printer& p, const Declare& declare) {
  const Buffer& buffer = *declare.buffer;
  // Over a pointer that only the caller gives, `T.Buffer` would wait for its first use.
  const Vars symbols = p.names.of(buffer.data).isData ? Vars() : p.function.symbols;
  const bool implicit =
      declare.implicit && p.isClassic() && std::find(symbols.begin(), symbols.end(), buffer.data) == symbols.end();
  p.statement(p.names.define(&buffer), implicit ? " = T.Buffer(" : " = T.decl_buffer(",
              BufferDescription{buffer, {.withData = true}}, ')');
}

void printRealize(Printer& p, const Realize& realize) {
  refuseConversion(p, !p.isClassic(), realize.loc, "T.realize");
  const Buffer* buffer = realize.region.buffer;
  if (realize.allocates) printUnbound(p, buffer);
  for (const DimAlign& align : realize.allocates ? realize.alignments : std::span<const DimAlign>()) {
    p.statement("T.attr(", buffer, ", \"buffer_dim_align\", T.tvm_tuple(", align.axis, ", ", align.factor, ", ",
                align.offset, "))");
  }
  p.startStatement();
  p.out("T.realize(", realize.region);
  if (!realize.scope.empty()) p.out(", ", Quoted{realize.scope});
  if (realize.condition && !isLiteral(realize.condition, 1)) p.out(", condition=", realize.condition);
  p.out(")\n");
}

void printBind(Printer& p, const Bind& bind) {
  refuseConversion(p, !p.isClassic(), bind.loc, keys::kBindScope);
  printBoundVariables(p, bind);
  printUnbound(p, bind.view);
  p.startStatement();
  p.out("T.attr([", bind.view, ", ", bind.source.buffer, "], \"buffer_bind_scope\", T.tvm_tuple(");
  p.commaSeparated(bind.source.ranges, [&](Range range) {
    if (range.end) p.build.promote(range.begin, range.end);
    p.out(range.begin, ", ", extentOf(p.build, range));
  });
  p.out("))\n");
}

void printMatch(Printer& p, const Bind& bind) {
  printBoundVariables(p, bind);
  p.line(p.names.defineOwner(bind.view), " = T.match_buffer(", bind.source, ", ", BufferDescription{*bind.view}, ')');
}

void printBlockBuffer(Printer& p, const Buffer* buffer) {
  const std::string_view maker = p.isClassic() ? "alloc_buffer" : "sblock_alloc_buffer";
  p.line(p.names.defineOwner(buffer), " = T.", maker, '(', BufferDescription{*buffer, {.isStorage = true}}, ')');
}

}  // namespace tirflat::script
