// What a report draws of a kernel in the tile form: the layouts of its buffers and nests, and its rings.

#include "passes/tile/distributor.h"
#include "tirflat/ir/walk.h"

namespace tirflat::tile {
namespace {

constexpr int64_t kMostDrawn = 1 << 20;

/// `outer` with `layout` in each of its elements.
TileFigure nested(TileFigure outer, const ThreadLayout& layout) {
  outer.layout.digits.append(layout.digits);
  if (layout.size() > 1) outer.columns = layout.size();
  return outer;
}

PipelineFigure figureOf(const Attr& ring) {
  PipelineFigure figure{.name = "ring", .loc = ring.loc, .isRing = true};
  const int lag = static_cast<int>(literalValue(ring.value).value_or(1)) - 1;
  for (const Stmt s : ring.body) {
    const Stmt store = findStmt<Store>(only(s));
    if (!store) continue;
    const Buffer& buffer = *store->cast<Store>().buffer;
    const bool fills = buffer.scope().kind == MemoryKind::Shared;
    figure.steps.push_back({std::string(buffer.name), store->loc, fills ? 0 : lag, fills});
  }
  return figure;
}

/// `around` holds the loops around the statements.
void note(Body body, const TileFigure& around, Figures& figures) {
  const auto add = [&](TileFigure figure, const Buffer& buffer, SourceLoc loc) {
    figure.name = buffer.name;
    figure.loc = loc;
    if (figure.layout.size() > 1 && figure.layout.size() <= kMostDrawn) figures.tiles.push_back(std::move(figure));
  };
  for (const Stmt s : body) {
    if (isAttr(s, keys::kRing)) figures.pipelines.push_back(figureOf(s->cast<Attr>()));
    if (const auto* store = s->as<Store>(); store && store->buffer->scope().kind != MemoryKind::Local)
      add(around, *store->buffer, s->loc);
    const auto* allocate = s->as<Allocate>();
    if (const auto layout = allocate ? ThreadLayout::of(allocate->annotations, s->loc) : std::nullopt) {
      TileFigure figure = nested(around, *layout);
      const Exprs shape = allocate->buffer->shape;
      if (shape.size() > 1) figure.columns = literalValue(shape.back()).value_or(figure.columns);
      figure.isBuffer = true;
      add(std::move(figure), *allocate->buffer, s->loc);
    }
    const auto layout = s->as<For>() ? ThreadLayout::of(s->cast<For>().annotations, s->loc) : std::nullopt;
    if (layout && around.layout.size() * layout->size() > kMostDrawn) continue;
    forEachBody(s, [&](Body inner) { note(inner, layout ? nested(around, *layout) : around, figures); });
  }
}

}  // namespace

void noteFigures(const Attr& kernel, Figures& figures) { note(kernel.body, {}, figures); }

}  // namespace tirflat::tile
