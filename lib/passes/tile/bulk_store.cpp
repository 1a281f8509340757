// Stores a tile of sums by TMA. Each warp sends its own 16 rows, 128 bytes wide at a time, through slots of its own in
// shared memory, so no barrier joins the warps.
//
//   with T.attr(0, "tirflat.bulk_store", 2):        for chunk in T.unroll(8):
//       for i, j in ...:                       =>       wait until the slot is read
//           C[m0 + i, n0 + j] = f(sums[i, j])           C_slots[slot, i, j] = f(sums[i, chunk * 32 + j])
//                                                       fence, and start the copy

#include <algorithm>
#include <numeric>

#include "passes/tile/distributor.h"
#include "tirflat/ir/walk.h"

namespace tirflat::tile {

void Distributor::storeInBulk(const Attr& attr, StmtList& out) {
  constexpr int64_t kWarpRows = 16, kMostSlots = 8;
  const std::optional<Box> box = roles_ && sinking_.empty() && attr.body.size() == 1
                                     ? Box::of(build, analyzer, roles_->aliases, attr.body[0])
                                     : std::nullopt;
  if (!box || box->store->buffer->scope().kind != MemoryKind::Global) return spread(attr.body, out);
  const int64_t rows = *box->rows->literalExtent(), columns = *box->columns->literalExtent();
  const int64_t width = kSwizzleBytes / bytesOf(box->map.element);
  const bool hasWholePieces = rows == roles_->consumers * kWarpRows && columns % width == 0;
  const MatrixLayout whole = hasWholePieces ? MatrixLayout::mma(rows, columns, kWarpRows, columns) : MatrixLayout();
  if (!hasWholePieces || ThreadLayout::of(box->rows->annotations, attr.loc) != whole.rows ||
      ThreadLayout::of(box->columns->annotations, attr.loc) != whole.columns) {
    return spread(attr.body, out);
  }
  const int64_t chunks = columns / width;
  const int64_t slots = std::gcd(chunks, std::clamp<int64_t>(literalValue(attr.value).value_or(1), 1, kMostSlots));
  const std::string_view name = roles_->aliases.nameOf(box->store->buffer->data);
  diagnostics_.remark(attr.loc, name, " is stored by TMA");
  const Buffer* memory = allocateSwizzled(build.text(name, "_slots"), box->map.element, slots * rows);
  roles_->storesInBulk = true;

  const Analyzer::Scope scope(analyzer);
  const Var* chunk = build.var("chunk");
  analyzer.bindRange(chunk, build.index(0), build.index(chunks));
  const Expr slot = build.mul(build.floorMod(chunk, slots), rows);
  For part = build.loop(build.renew(box->columns->var), build.index(width), {}, LoopKind::Parallel)->cast<For>();
  part.annotations = MatrixLayout::mma(rows, width, kWarpRows, width).columns.annotate(build);
  const Body elements = mapStmts(build, box->columns->body, [&](Stmt s, StmtList& into) {
    into.push_back(s == box->store ? build.store(memory, {build.add(slot, box->rows->var), part.var}, box->store->value)
                                   : s);
  });
  part.body = instantiate(build, elements, {{box->columns->var, place(chunk, width, part.var)}});

  StmtList body;
  if (inLoop_ || chunks > slots)
    body = {byOneLane({call(Intrinsic::BulkWaitRead, {build.index(slots - 1)})}), warpBarrier()};
  spread(build.list<Stmt>({build.withBody(*box->rows, {build.stmt(part)})}), body);
  const Expr firstRow = build.mul(roles_->warp, kWarpRows);
  ExprList corner = box->corner;
  corner[0] = build.add(corner[0], build.mul(chunk, width));
  corner[1] = build.add(corner[1], firstRow);
  const BoxCopy copy{build.addressOf(memory, {build.add(slot, firstRow), build.index(0)}), makeMap(*box, kWarpRows),
                     build.list(corner)};
  body.append({{call(Intrinsic::FenceProxyAsync), warpBarrier(),
                byOneLane({build.evaluate(copy.make(build)), call(Intrinsic::BulkCommit)})}});
  out.push_back(unrolled(chunk, chunks, body));
}

}  // namespace tirflat::tile
