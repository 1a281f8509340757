#include "passes/utils/stages.h"

#include "tirflat/ir/keys.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"

namespace tirflat {
namespace {

bool readList(const For& loop, std::string_view key, std::vector<int64_t>& values) {
  const Datum* list = findAnnotation(loop.annotations, key);
  if (!list) return true;
  for (const Datum* item : list->items) {
    if (!item->integer()) return false;
    values.push_back(*item->integer());
  }
  return list->kind == DatumKind::List;
}

const Datum* makeList(Builder& build, const std::vector<int64_t>& values) {
  if (values.empty()) return nullptr;
  SmallVector<const Datum*> items;
  for (const int64_t value : values) items.push_back(build.datum(build.index(value)));
  return build.datum(Datum{.kind = DatumKind::List, .items = build.list(items)});
}

}  // namespace

bool Stages::areOn(Stmt s) { return s->as<For>() && findAnnotation(s->cast<For>().annotations, keys::kPipelineStage); }

std::optional<Stages> Stages::of(const For& loop) {
  Stages result;
  if (!readList(loop, keys::kPipelineStage, result.stage) || !readList(loop, keys::kPipelineOrder, result.order) ||
      !readList(loop, keys::kPipelineAsyncStages, result.async)) {
    return std::nullopt;
  }
  if (result.order.empty()) {
    for (size_t i = 0; i < result.stage.size(); ++i) result.order.push_back(static_cast<int64_t>(i));
  }
  return result;
}

For Stages::annotate(Builder& build, For loop) const {
  loop.annotations = build.annotate(loop.annotations, keys::kPipelineAsyncStages, makeList(build, async));
  loop.annotations = build.annotate(loop.annotations, keys::kPipelineOrder, makeList(build, order));
  loop.annotations = build.annotate(loop.annotations, keys::kPipelineStage, makeList(build, stage));
  return loop;
}

const Var* doubleBuffered(Stmt s) {
  const auto* attr = s->as<Attr>();
  if (!attr || attr->key != keys::kDoubleBuffer || !attr->node) return nullptr;
  if (attr->node->buffer) return attr->node->buffer->data;
  return attr->node->expr ? attr->node->expr->as<Var>() : nullptr;
}

bool isHint(Stmt s) {
  const auto* attr = s->as<Attr>();
  return attr &&
         (attr->key == keys::kPipelineStep || attr->key == keys::kLocalStage || attr->key == keys::kDoubleBuffer);
}

Body withoutHints(Builder& build, Body body) {
  return mapStmts(build, body,
                  [](Stmt s, StmtList& out) { isHint(s) ? out.append(s->cast<Attr>().body) : out.push_back(s); });
}

}  // namespace tirflat
