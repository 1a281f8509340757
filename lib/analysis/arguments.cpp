// Turns what the analyses assume of a function's arguments into its preconditions:
//
//   assert T.disjoint(A.data, 4096, B.data, 4096, True), "A and B must not overlap, unless they are one array"

#include <algorithm>
#include <numeric>

#include "tirflat/analysis/accesses.h"
#include "tirflat/analysis/layout.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

std::pair<uint32_t, uint32_t> keyOf(const Var* a, const Var* b) { return std::minmax(a->id, b->id); }

bool isCompact(const Buffer* buffer) {
  return buffer && buffer->strides.empty() && !buffer->elemOffset && !buffer->layout;
}

/// The strides, or else the row lengths, of `from` that are symbols, each with what `to` has instead.
SmallVector<Replacement> symbolicStrides(Builder& build, const Buffer* from, const Buffer* to) {
  SmallVector<Replacement> pairs;
  if (!from || !to || from->rank() != to->rank() || (from->strides.empty() && !to->strides.empty())) return pairs;
  for (size_t i = 1; i < to->rank() && from->strides.empty(); ++i) {
    const auto* symbol = from->shape[i]->as<Var>();
    if (symbol && symbol != to->shape[i]) pairs.push_back({symbol, to->shape[i]});
  }
  if (from->strides.empty()) return pairs;
  Expr rowMajor = build.integer(1);
  for (size_t i = to->rank(); i-- > 0; rowMajor = build.mul(rowMajor, to->shape[i])) {
    const auto* symbol = from->strides[i]->as<Var>();
    const Expr stride = to->strides.empty() ? rowMajor : to->strides[i];
    if (symbol && symbol != stride) pairs.push_back({symbol, stride});
  }
  std::reverse(pairs.begin(), pairs.end());
  return pairs;
}

}  // namespace

Aliases::Span Aliases::findSpan(const Var* root) {
  if (spans_.get(root)) return *spans_.get(root);
  const Function& function = build_.function();
  const auto owns = [&](const Param& param) { return param.buffer && param.buffer->data == root; };
  const bool isBuffer = std::ranges::any_of(function.params, owns);
  if (const Buffer* buffer = bufferOf(root); isBuffer && isCompact(buffer) && buffer->dtype.bits >= 8) {
    Expr size = build_.integer(buffer->dtype.totalBits() / 8, kInt64);
    for (const Expr extent : buffer->shape) size = build_.mul(build_.convert(extent, kInt64), size);
    if (size->as<IntImm>()) return *(spans_[root] = Span{build_.integer(0, kInt64), size});
  }
  Analyzer& analyzer = entry_ ? *entry_ : entry_.emplace(build_);
  LetInliner lets(build_);
  std::optional<AddressRange> bytes;
  bool isBounded = true;
  const auto include = [&](const Buffer& view, const Address& start, const ControlSite* site) {
    const AddressRange span = Layout(analyzer, build_, view, [&](Expr e) { return analyzer.linear(lets(e)); }).span();
    const Linear bits = analyzer.linear(lets(start.offset)) * start.unitBits;
    VarList loops;
    for (const ControlSite* outer = site; outer; outer = outer->parent) {
      if (outer->counter) loops.push_back(outer->counter);
    }
    SiteCursor cursor(analyzer);
    const auto first = cursor.at(site).range(bits + span.begin * view.dtype.totalBits(), loops);
    const auto last = cursor.at(site).range(bits + span.end * view.dtype.totalBits(), loops);
    isBounded &= first && last;
    if (!isBounded) return;
    const Linear begin = cursor.at(nullptr).floorDiv(first->lowest, 8);
    const Linear end = analyzer.floorDiv(last->highest + 7, 8);
    bytes = bytes ? AddressRange{analyzer.min(bytes->begin, begin), analyzer.max(bytes->end, end)}
                  : AddressRange{begin, end};
  };
  if (isBuffer) {
    include(*bufferOf(root), {root, build_.integer(0)}, nullptr);
  } else {
    // A bare pointer reaches as far as its views do, wherever the loops around them put them.
    const Accesses accesses(build_, *this, function.body, {.lets = &lets});
    for (const Accesses::Statement& statement : accesses.statements) {
      const auto* view = statement.stmt->as<Declare>();
      for (const Address& start : view ? addressesOf(view->buffer->data) : Addresses()) {
        if (start.root != root) continue;
        start.offset ? include(*view->buffer, start, statement.site) : void(isBounded = false);
      }
    }
  }
  const auto isLate = [&](Expr e) {
    const auto isIt = [&](const Param& param) { return param.var == e; };
    return e->effect != Effect::Pure || (e->as<Var>() && !mentionsAny(e, function.symbols) &&
                                         std::none_of(function.params.begin(), function.params.end(), isIt));
  };
  Span span;
  if (bytes && isBounded)
    span = {analyzer.expr(bytes->begin, kInt64), analyzer.expr(bytes->end - bytes->begin, kInt64)};
  if (span.size && (findExpr(span.begin, isLate) || findExpr(span.size, isLate))) span = {};
  return *(spans_[root] = span);
}

Aliases::Span Aliases::spanOf(const Var* root) {
  if (hasSpan(root)) return findSpan(root);
  fail(root->loc, "'", root->name, "' must not overlap the other arguments, but its size is not known on entry, ",
       "so that cannot be checked; match a buffer to it, or give the function the attribute ", keys::kNoAlias);
}

bool Aliases::isAssumedApart(const Var* root, const Var* other) const {
  const auto known = apart_.find(keyOf(root, other));
  return known != apart_.end() && !known->second;
}

Address Aliases::asPlaceIn(const Var* root, const Address& address) {
  const SmallVector<Replacement> strides = symbolicStrides(build_, bufferOf(address.root), bufferOf(root));
  const bool isAlike = strides.empty() && isCompact(bufferOf(root)) && isCompact(bufferOf(address.root));
  if (!address.offset || isAlike) return {root, address.offset, address.unitBits};
  const Expr offset = substitute(build_, address.offset, strides);
  const Expr shift = build_.sub(spanOf(root).begin, substitute(build_, spanOf(address.root).begin, strides));
  if (isLiteral(shift, 0)) return {root, offset, address.unitBits};
  if (!entry_) entry_.emplace(build_);
  const Linear bits = entry_->linear(shift) * 8;
  const std::optional<Linear> units = entry_->divideExactly(bits, address.unitBits);
  if (!units) return {root};
  return {root, build_.add(build_.convert(offset, kInt64), entry_->expr(*units, kInt64)), address.unitBits};
}

void Aliases::assumeApart(const Var* root, const Var* other, bool mayBeSame) {
  const auto [known, isNew] = apart_.try_emplace(keyOf(root, other), mayBeSame);
  if (!isNew && (mayBeSame || !std::exchange(known->second, false))) return;
  if (root->id > other->id) std::swap(root, other);
  ExprList arguments;
  for (const Var* pointer : {root, other}) {
    const Span span = spanOf(pointer);
    arguments.push_back(isLiteral(span.begin, 0) ? Expr{pointer}
                                                 : build_.call(Intrinsic::AddByteOffset, {pointer, span.begin}));
    arguments.push_back(span.size);
  }
  Expr same = build_.boolean(mayBeSame);
  for (const auto& [from, to] : {std::pair(root, other), std::pair(other, root)}) {
    for (const auto& [symbol, stride] : symbolicStrides(build_, bufferOf(from), bufferOf(to))) {
      const bool isRepeated =
          from != root && stride->as<Var>() && bufferOf(to)->strides.size() == bufferOf(from)->strides.size();
      if (mayBeSame && !isRepeated) same = build_.both(same, build_.equals(symbol, stride));
    }
  }
  arguments.push_back(same);
  build_.require(build_.call(Intrinsic::Disjoint, arguments),
                 build_.text(nameOf(root), " and ", nameOf(other), " must not overlap",
                             mayBeSame ? ", unless they are one array" : ""));
}

/// Each stride must pass all that the axes of smaller or equal stride span together.
void Aliases::assumeDistinctElements(const Var* root) {
  const Buffer& buffer = *bufferOf(root);
  const auto size = [&](size_t axis) {
    return build_.call(Intrinsic::Abs, {build_.convert(buffer.strides[axis], kInt64)});
  };
  for (size_t axis = 0; axis < buffer.rank(); ++axis) {
    Expr spanned = build_.integer(0, kInt64);
    for (size_t inner = 0; inner < buffer.rank(); ++inner) {
      if (inner == axis) continue;
      const Expr reach = build_.mul(size(inner), build_.sub(build_.convert(buffer.shape[inner], kInt64), 1));
      spanned =
          build_.add(spanned, build_.select(build_.less(size(axis), size(inner)), build_.integer(0, kInt64), reach));
    }
    build_.require(build_.fold(BinaryOp::Or, build_.less(buffer.shape[axis], 2), build_.less(spanned, size(axis))),
                   build_.text("the strides of ", buffer.name, " must give each element an address of its own"));
  }
}

}  // namespace tirflat
