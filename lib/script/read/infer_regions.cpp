// `T.reads` and `T.writes` for a block that leaves them out. A dimension is exact where every access has the same
// index, made of variables from outside the block's body. Otherwise it is the whole dimension.

#include <unordered_map>
#include <unordered_set>

#include "script/read/reader.h"
#include "tirflat/ir/walk.h"

namespace tirflat::script {
namespace {

/// The boxes around a set of accesses, in the order that their buffers first appear.
class RegionList {
 public:
  void add(const Buffer* buffer, std::span<const Range> ranges) {
    const auto [place, isNew] = places_.try_emplace(buffer, boxes_.size());
    if (isNew) return boxes_.push_back({buffer, SmallVector<Range>(ranges)});
    SmallVector<Range>& box = boxes_[place->second].ranges;
    for (size_t d = 0; d < box.size(); ++d) {
      if (!equal(box[d].begin, ranges[d].begin) || !equal(box[d].end, ranges[d].end)) box[d] = {};
    }
  }
  bool has(const Buffer* buffer) const { return places_.contains(buffer); }

  std::span<const Region> regions(Builder& build) {
    SmallVector<Region> result;
    for (Box& box : boxes_) {
      for (size_t d = 0; d < box.ranges.size(); ++d) {
        const Expr size = box.buffer->shape[d];
        if (!box.ranges[d].begin) box.ranges[d] = {build.constant(0, size->type), size};
      }
      result.push_back({box.buffer, build.list(box.ranges)});
    }
    return build.list(result);
  }

 private:
  struct Box {
    const Buffer* buffer;
    /// An empty range stands for the whole dimension.
    SmallVector<Range> ranges;
  };
  std::vector<Box> boxes_;
  std::unordered_map<const Buffer*, size_t> places_;
};

class AccessCollector {
 public:
  AccessCollector(Reader& r, const OpenBlock& block) : r_(r), block_(block) {
    for (const BlockAxis& axis : block.axes) axes_.insert(axis.var);
    collect(block.node->matches);
    collect(block.node->init);
    initialized_ = writes;
    collect(block.node->body);
  }

  RegionList reads;
  RegionList writes;

 private:
  bool isOuter(Expr e) const {
    return !e || (e->effect == Effect::Pure && e->type.isScalar() && !findExpr(e, [&](Expr part) {
                    const Var* var = part->as<Var>();
                    return var && var->id >= block_.firstVar && !axes_.contains(var);
                  }));
  }

  void note(RegionList& list, Region region) {
    for (auto view = views_.find(region.buffer); view != views_.end(); view = views_.find(region.buffer)) {
      region = view->second;
    }
    if (region.buffer->id >= block_.firstBuffer || realized_.contains(region.buffer)) return;
    // A reduction's own result does not count as read.
    if (&list == &reads && initialized_.has(region.buffer)) return;
    SmallVector<Range> ranges;
    for (const Range& range : region.ranges)
      ranges.push_back(isOuter(range.begin) && isOuter(range.end) ? range : Range{});
    while (ranges.size() < region.buffer->rank()) ranges.push_back({});
    list.add(region.buffer, ranges);
  }

  void note(RegionList& list, const Buffer* buffer, Exprs indices) {
    SmallVector<Range> ranges;
    for (const Expr index : indices) ranges.push_back({index, nullptr});
    note(list, {buffer, ranges});
  }

  /// Whoever has the pointer may do anything with it.
  void noteEscape(const Buffer* buffer) {
    note(reads, {buffer});
    note(writes, {buffer});
  }

  void collect(Expr root) {
    walk(root, [&](Expr e) {
      if (const Call* call = asCall(e, Intrinsic::AddressOf); call && call->args[0]->as<Load>()) {
        noteEscape(call->args[0]->cast<Load>().buffer);
      }
      if (const auto* load = e->as<Load>()) note(reads, load->buffer, load->indices);
      if (const Buffer* owner = e->as<Var>() ? r_.vars.get(e->as<Var>()).owner : nullptr) noteEscape(owner);
    });
  }

  void collect(Body body) {
    for (const Stmt s : body) {
      if (const auto* inner = s->as<Block>()) {
        for (const Region& region : inner->reads) note(reads, region);
        for (const Region& region : inner->writes) note(writes, region);
        continue;
      }
      forEachExpr(s, [&](Expr e) { collect(e); });
      if (const auto* store = s->as<Store>()) note(writes, store->buffer, store->indices);
      if (const auto* bind = s->as<Bind>()) views_.emplace(bind->view, bind->source);
      if (const auto* realize = s->as<Realize>(); realize && realize->allocates)
        realized_.insert(realize->region.buffer);
      if (const auto* declare = s->as<Declare>()) {
        if (const Buffer* owner = r_.vars.get(declare->buffer->data).owner)
          views_.emplace(declare->buffer, Region{owner});
      }
      forEachBody(s, [&](Body nested) { collect(nested); });
    }
  }

  Reader& r_;
  const OpenBlock& block_;
  std::unordered_set<const Var*> axes_;
  std::unordered_map<const Buffer*, Region> views_;
  std::unordered_set<const Buffer*> realized_;
  RegionList initialized_;
};

}  // namespace

void inferRegions(Reader& r, const OpenBlock& block) {
  AccessCollector accesses(r, block);
  if (!block.hasReads) block.node->reads = accesses.reads.regions(r.at(block.node->loc));
  if (!block.hasWrites) block.node->writes = accesses.writes.regions(r.at(block.node->loc));
}

}  // namespace tirflat::script
