// `X.view(...)` and `X.permute(...)`: other geometries over the memory of a buffer.

#include <utility>

#include "script/read/reader.h"
#include "script/syntax.h"

namespace tirflat::script {
namespace {

void permute(Reader& r, Buffer& view, const Arguments& arguments) {
  const Values order = arguments.positional.size() == 1 ? itemsOf(arguments.positional[0]) : arguments.positional;
  if (view.layout)
    fail(arguments.loc, "tirflat cannot permute a buffer that has a layout; declare the view with its own");
  ExprList strides(view.strides.empty() ? view.shape : view.strides);
  for (size_t d = view.rank(); view.strides.empty() && d-- > 0;) {
    strides[d] = d + 1 == view.rank() ? r.build.constant(1, view.shape[d]->type)
                                      : r.build.mul(strides[d + 1], view.shape[d + 1]);
  }
  if (order.size() != view.rank()) fail(arguments.loc, "permute needs each of the ", view.rank(), " dimensions once");
  ExprList newShape;
  ExprList newStrides;
  for (const Value& axis : order) {
    const auto d = static_cast<size_t>(toInteger(axis, 0, static_cast<int64_t>(view.rank()) - 1));
    if (!strides[d]) fail(axis.loc, "dimension ", d, " is given twice");
    newShape.push_back(view.shape[d]);
    newStrides.push_back(std::exchange(strides[d], nullptr));
  }
  view.shape = r.build.list(newShape);
  view.strides = r.build.list(newStrides);
}

void reinterpret(Reader& r, Buffer& view, Value dtype) {
  const int from = view.dtype.totalBits();
  view.dtype = toDType(dtype);
  const int to = view.dtype.totalBits();
  if (from == to) return;
  if (view.layout || view.rank() == 0 || from <= 0 || to <= 0 || (from % to != 0 && to % from != 0)) {
    fail(dtype.loc, "tirflat cannot view this buffer as ", view.dtype, "; declare the view with T.decl_buffer");
  }
  const auto scaled = [&](Expr count) {
    if (to > from && literalValue(count) && *literalValue(count) % (to / from) != 0) {
      fail(dtype.loc, describe(count), " elements are no whole number of ", view.dtype);
    }
    return from > to ? r.build.mul(count, from / to) : r.build.floorDiv(count, to / from);
  };
  ExprList shape(view.shape);
  ExprList strides(view.strides);
  shape.back() = scaled(shape.back());
  for (size_t d = 0; d + 1 < strides.size(); ++d) strides[d] = scaled(strides[d]);
  if (!strides.empty() && !isLiteral(strides.back(), 1))
    fail(dtype.loc, "the last stride must be 1 to change the dtype");
  view.shape = r.build.list(shape);
  view.strides = r.build.list(strides);
  if (view.elemOffset) view.elemOffset = scaled(view.elemOffset);
}

void reshape(Reader& r, Buffer& view, const Arguments& arguments) {
  const Values sizes = arguments.positional.size() == 1 ? itemsOf(arguments.positional[0]) : arguments.positional;
  view.strides = {};
  ExprList shape;
  for (const Value& size : sizes) shape.push_back(toIndex(r, size));
  for (Expr& size : shape) {
    if (!isLiteral(size, -1)) continue;
    size = r.build.integer(1);
    size = r.build.floorDiv(spanOf(r.build, view), spanOf(r.build, {.shape = shape}));
  }
  view.shape = r.build.list(shape);
  view.axisSeparators = {};
  const Value layout = Arguments{arguments.callee, arguments.loc, {}, arguments.keywords}.match({"layout"}, 0)[0];
  if (layout) view.layout = toLayout(layout);
}

}  // namespace

Buffer describeView(Reader& r, const StatementCall& call, AssignedName assigned) {
  Buffer view = *call.self.buffer;
  view.name = assigned.symbol->text;
  view.loc = r.build.loc = assigned.loc;
  const Values positional = call.arguments.positional;
  if (call.arguments.callee == "permute") {
    permute(r, view, call.arguments);
  } else if (positional.size() == 1 && positional[0].is(Kind::String)) {
    reinterpret(r, view, positional[0]);
  } else {
    reshape(r, view, call.arguments);
  }
  return view;
}

}  // namespace tirflat::script
