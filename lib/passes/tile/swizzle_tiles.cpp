// Permutes the 16-byte pieces of each row of a shared tile, so that eight rows of one column lie in different banks.
// Unlike padding this takes no room, and a row's pieces still cover the banks once.
// TVM's matching pass is InjectPermutedLayout.
//
//   A_tile[r, c]    =>    A_tile[r, T.bitwise_xor(c // 8, r % 8) * 8 + c % 8]       # rows of 64 float16

#include <algorithm>

#include "passes/tile/distributor.h"
#include "tirflat/ir/id_map.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/passes/pass.h"
#include "tirflat/support/integer_math.h"

namespace tirflat::tile {
namespace {

/// Eight pieces cover the 32 banks.
constexpr int64_t kPiecesPerLine = 8;

class SwizzleTiles final : public ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

 private:
  void rewriteStmt(Stmt s, StmtList& out) override {
    if (!s->as<Allocate>() || !hasFlag(s->cast<Allocate>().annotations, keys::kSwizzle))
      return out.push_back(descend(s));
    Allocate allocate = s->cast<Allocate>();
    isSwizzled_[allocate.buffer->data] = true;
    allocate.annotations = build.annotate(allocate.annotations, keys::kSwizzle, nullptr);
    out.push_back(build.stmt(allocate));
  }

  void rewriteAccess(const Buffer*& buffer, Exprs& indices) override {
    // A tile that was flattened first has no rows left to permute.
    if (isSwizzled_.get(buffer->data) && !buffer->isFlat()) indices = build.list(swizzled(*buffer, indices));
  }

  ExprList swizzled(const Buffer& tile, Exprs indices) {
    const int64_t columns = tile.rank() == 2 ? literalValue(tile.shape[1]).value_or(0) : 0;
    const int bytes = bytesOf(tile.dtype);
    if (!isPowerOfTwo(columns) || !isPowerOfTwo(bytes) || bytes > kVectorBytes || !indices[1]->type.isScalar()) {
      fail(tile.loc, "a buffer marked ", keys::kSwizzle, " needs two dimensions, and rows of a power of two bytes");
    }
    const int64_t run = kVectorBytes / bytes;
    const int64_t period = std::min(columns / run, kPiecesPerLine);
    if (period < 2) return ExprList(indices);
    const Expr row = indices[0];
    const Expr column = indices[1];
    // Simplified apart, so that whatever is a multiple of the period stays a plain offset outside the XOR.
    const Expr piece = analyzer.simplify(build.floorMod(build.floorDiv(column, run), period));
    const Expr line = analyzer.simplify(build.floorMod(build.floorDiv(row, kPiecesPerLine / period), period));
    const Expr rest = analyzer.simplify(
        build.add(build.mul(build.floorDiv(column, run * period), run * period), build.floorMod(column, run)));
    return {row, build.add(build.mul(build.fold(BinaryOp::BitXor, piece, line), run), rest)};
  }

  VarMap<bool> isSwizzled_;
};

}  // namespace

Body swizzled(Builder& build, Analyzer& analyzer, Body body) { return SwizzleTiles(build, analyzer).apply(body); }

void swizzleTiles(PassContext& context) { SwizzleTiles(context.build).run(); }

}  // namespace tirflat::tile
