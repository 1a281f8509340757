// Permutes the 16-byte pieces of each row of a shared tile, so that eight rows of one column lie in different banks.
// Unlike padding this takes no room, and a row's pieces still cover the banks once.
//
//   A_tile[r, c]    =>    A_tile[r, T.bitwise_xor(c // 8, r % 8) * 8 + c % 8]       # rows of 64 float16

#include <algorithm>

#include "passes/schedule/product.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::schedule {
namespace {

/// Eight pieces cover the 32 banks.
constexpr int64_t kPiecesPerLine = 8;

bool isMarked(Stmt s) { return s->as<Allocate>() && hasFlag(s->cast<Allocate>().annotations, keys::kSwizzle); }

class SwizzleTiles final : public ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

 private:
  Expr rewriteExpr(Expr e) override {
    e = descend(e);
    const auto* load = e->as<Load>();
    if (!load || !isSwizzled_.get(load->buffer->data)) return e;
    return build.load(load->buffer, swizzled(*load->buffer, load->indices), load->predicate);
  }

  void rewriteStmt(Stmt s, StmtList& out) override {
    if (isMarked(s)) return out.push_back(adopt(s->cast<Allocate>()));
    s = descend(s);
    const auto* store = s->as<Store>();
    if (!store || !isSwizzled_.get(store->buffer->data)) return out.push_back(s);
    out.push_back(build.store(store->buffer, swizzled(*store->buffer, store->indices), store->value, store->predicate));
  }

  Stmt adopt(Allocate allocate) {
    isSwizzled_[allocate.buffer->data] = true;
    allocate.annotations = build.annotate(allocate.annotations, keys::kSwizzle, nullptr);
    return build.stmt(allocate);
  }

  ExprList swizzled(const Buffer& tile, Exprs indices) {
    const int64_t columns = tile.rank() == 2 ? literalValue(tile.shape[1]).value_or(0) : 0;
    const int bytes = bytesOf(tile.dtype);
    if (!isPowerOfTwo(columns) || !isPowerOfTwo(bytes) || bytes > kCopyBytes || !indices[1]->type.isScalar()) {
      fail(tile.loc, "a buffer marked ", keys::kSwizzle, " needs two dimensions, and rows of a power of two bytes");
    }
    const int64_t run = kCopyBytes / bytes;
    const int64_t period = std::min(columns / run, kPiecesPerLine);
    if (period < 2) return ExprList(indices);
    const Expr row = indices[0];
    const Expr column = indices[1];
    // Simplified apart, so that whatever is a multiple of the period stays a plain offset outside the XOR.
    const Expr piece = facts.simplify(build.floorMod(build.floorDiv(column, run), period));
    const Expr line = facts.simplify(build.floorMod(build.floorDiv(row, kPiecesPerLine / period), period));
    const Expr rest = facts.simplify(
        build.add(build.mul(build.floorDiv(column, run * period), run * period), build.floorMod(column, run)));
    return {row, build.add(build.mul(build.fold(BinaryOp::BitXor, piece, line), run), rest)};
  }

  VarMap<bool> isSwizzled_;
};

}  // namespace

void swizzleTiles(PassContext& context) { SwizzleTiles(context.build).run(); }

}  // namespace tirflat::schedule
