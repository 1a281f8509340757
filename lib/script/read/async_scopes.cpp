// TVM leaves the commits and waits of `cp.async` as attributes until it prints CUDA. They are read as the calls that
// they stand for, so that nothing else has two spellings to know. All queues become the one that a thread has, which
// can only make a wait longer.

#include "script/read/reader.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat::script {

void spellOutAsyncScopes(Reader& r) {
  // Around plain stores, which are done at once, the attributes are only hints.
  const auto isAsyncCopy = [](Expr e) { return asCall(e, Intrinsic::PtxCpAsync) != nullptr; };
  if (!r.sawAsyncScope || !findExpr(r.function.body, isAsyncCopy)) return;
  Builder& build = r.build;
  r.function.body = mapStmts(build, r.function.body, [&](Stmt s, StmtList& out) {
    const auto* attr = s->as<Attr>();
    const std::string_view key = attr ? attr->key : "";
    if (key != keys::kAsyncCommit && key != keys::kAsyncWait && key != keys::kAsyncWaitCount) return out.push_back(s);
    if (key == keys::kAsyncWaitCount) out.push_back(build.evaluate(build.call(Intrinsic::PtxWaitGroup, {attr->value})));
    out.append(attr->body);
    if (key == keys::kAsyncCommit) out.push_back(build.evaluate(build.call(Intrinsic::PtxCommitGroup, {})));
  });
}

}  // namespace tirflat::script
