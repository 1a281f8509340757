// Tells a bounds checker how many scalars lie behind each pointer.
// TVM's matching pass is StorageFlatten, with create_bound_attribute.
//
//   A = T.decl_buffer((6,), "float32x4")          A = T.decl_buffer((6,), "float32x4")
//   A[i] = v                               =>     T.attr(A.data, "buffer_bound", 24)
//                                                 A[i] = v

#include "passes/storage/view.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/limits.h"

namespace tirflat {
namespace {

class AddBounds final : public Rewriter {
 public:
  explicit AddBounds(Builder& build) : Rewriter(build) {
    const Body body = build.function().body;
    walkExprs(body, [&](Expr e) {
      if (const auto* load = e->as<Load>()) accessed_[load->buffer] = true;
    });
    walkStmts(body, [&](Stmt s) {
      if (const auto* store = s->as<Store>()) accessed_[store->buffer] = true;
      const auto* attr = s->as<Attr>();
      if (!attr || attr->key != keys::kBufferBound || !attr->node->expr) return;
      if (const auto* data = attr->node->expr->as<Var>()) bounded_[data] = true;
    });
  }

  void addToFunction() {
    Function& function = build.function();
    for (const Param& param : function.params) countLevel(param.buffer);
    StmtList body(apply(function.body));
    for (size_t i = function.params.size(); i-- > 0;) bound(function.params[i].buffer, body, 0);
    function.body = build.list(body);
  }

 private:
  bool needsBound(const Buffer* buffer) const { return buffer && accessed_.get(buffer) && !bounded_.get(buffer->data); }

  void countLevel(const Buffer* buffer) {
    if (!needsBound(buffer) || ++depth_ <= kMaxStatementDepth / 2) return;
    fail(buffer->loc, "bound-attributes nests one level for each buffer, and more than ", kMaxStatementDepth / 2,
         " are in scope here");
  }

  /// Wraps the statements from `first` on.
  void bound(const Buffer* buffer, StmtList& body, size_t first) {
    if (!needsBound(buffer)) return;
    build.loc = buffer->loc;
    Expr scalars = build.integer(buffer->dtype.lanes, kInt64);
    for (const Expr extent : buffer->shape) scalars = build.mul(extent, scalars);
    if (const auto literal = literalValue(scalars)) scalars = build.index(*literal);
    const Stmt attr = build.attr(build.datum(buffer->data), keys::kBufferBound, scalars, Body(body).subspan(first));
    body.truncate(first);
    body.push_back(attr);
  }

  void rewriteBody(Body body, StmtList& out) override {
    const int outer = depth_++;
    for (const Stmt s : body) {
      countLevel(definedBuffer(s));
      apply(s, out);
    }
    depth_ = outer;
    for (size_t i = out.size(); i-- > 0;) bound(definedBuffer(out[i]), out, i + 1);
  }

  Expr rewriteExpr(Expr e) override { return e; }

  BufferMap<bool> accessed_;
  VarMap<bool> bounded_;
  int depth_ = 0;
};

}  // namespace

void addBoundAttributes(Builder& build) { AddBounds(build).addToFunction(); }

}  // namespace tirflat
