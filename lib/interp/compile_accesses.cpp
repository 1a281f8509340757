// Loads and stores: from indices to a place in memory, checked against the view and then against the memory.

#include <algorithm>

#include "interp/compiler.h"
#include "interp/profiler.h"
#include "interp/sweep.h"

namespace tirflat::interp {
namespace {

using enum BinaryOp;

[[noreturn]] void faultIndex(Machine& m, const View& view, const AccessSite& access, Lane lane) {
  std::string bounds;
  for (const Dimension& dimension : view.dimensions)
    append(bounds, bounds.empty() ? "" : ", ", rangeText(m, dimension, lane));
  m.fault(access.where, lane, m.describe(access, lane), " is out of bounds: the buffer is ", access.name, "[", bounds,
          "]");
}

Word swizzled(Word element, const Swizzle& swizzle) {
  const auto high = static_cast<uint64_t>(element) >> swizzle.perElement;
  const uint64_t mask = lowBits(swizzle.length);
  const uint64_t flipped = swizzle.inner ? high >> swizzle.atomLength & mask : (high & mask) << swizzle.atomLength;
  return element ^ static_cast<Word>(flipped << swizzle.perElement);
}

}  // namespace

std::string rangeText(Machine& m, const Dimension& dimension, Lane lane) {
  const Word begin = m.column(dimension.begin)[lane];
  return concat(begin, ":", applyInteger(Add, begin, m.column(dimension.extent)[lane], kInt64).value);
}

void Compiler::requireStorable(DType type, SourceLoc loc) {
  if (!std::has_single_bit(type.bits) || type.bits > 64 || type.isScalable()) {
    refuse(loc, "memory of type ", type, " cannot be run");
  }
}

std::vector<Value> Compiler::indexLanes(Exprs indices) {
  if (indices.empty()) return {Value()};
  Value leading;
  for (Expr outer : indices.first(indices.size() - 1)) leading.push_back(scalar(outer));
  std::vector<Value> lanes;
  for (Reg last : value(indices.back())) lanes.emplace_back(leading).push_back(number(last, indices.back()->loc));
  return lanes;
}

/// `offset` plus the elements that lie before `index` in its dimension.
Reg Compiler::addIndex(Reg offset, Reg index, const Dimension& dimension, bool checked, const View& view,
                       const AccessSite& access) {
  const auto add = [checked, &view, &access](Machine& m, Lane lane, Word sum, Word place, Word begin, Word extent,
                                             Word stride) {
    Word step = 0;
    if (__builtin_sub_overflow(place, begin, &step) || (checked && (step < 0 || step >= extent)) ||
        __builtin_mul_overflow(step, stride, &step) || __builtin_add_overflow(sum, step, &sum)) {
      faultIndex(m, view, access, lane);
    }
    return sum;
  };
  if ((dimension.begin.axes | dimension.extent.axes | dimension.stride.axes) != 0) {
    return mapAlong(0, add, offset, index, dimension.begin, dimension.extent, dimension.stride);
  }
  const auto quickly = [=](Machine& m, Reg result) {
    const uint64_t count = m[dimension.extent];
    const uint64_t step = m[dimension.stride];
    const auto quick = [count, step](uint64_t sum, uint64_t place, uint64_t& trouble) {
      trouble |= (sum | place | (count - 1 - place)) >> 32;
      return static_cast<Word>(sum + (place & lowBits(32)) * (step & lowBits(32)));
    };
    return m[dimension.begin] == 0 && (count | step) >> 31 == 0 && sweep(m, quick, result, offset, index);
  };
  const auto carefully = [=](Machine& m, Lane lane, Word sum, Word place) {
    return add(m, lane, sum, place, m[dimension.begin], m[dimension.extent], m[dimension.stride]);
  };
  return mapQuickly({}, quickly, carefully, offset, index);
}

Element Compiler::locate(const View& view, Value indices, SourceLoc loc, bool checked) {
  const Buffer& buffer = *view.buffer;
  for (size_t axis = 0; buffer.autoBroadcast && axis < indices.size(); ++axis) {
    const Dimension& dimension = view.dimensions[axis];
    indices[axis] = select(compare(Equal, dimension.extent, constant(1), kInt64), dimension.begin, indices[axis]);
  }
  const AccessSite* access = arena_.make(AccessSite{where(loc), buffer.name, keep<Reg>(indices)});
  Reg offset = view.source || buffer.layout ? constant(0) : view.offset;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    offset = addIndex(offset, indices[axis], view.dimensions[axis], checked, view, *access);
  }
  if (view.source) {
    Value outer(view.corner);
    const size_t dropped = outer.size() - indices.size();
    for (size_t i = 0; i < indices.size(); ++i) outer[dropped + i] = address(Add, outer[dropped + i], indices[i], loc);
    return locate(*view.source, outer, loc, checked);
  }
  if (buffer.layout) offset = address(Add, throughLayout(view, offset, loc), view.offset, loc);
  return {view.data, offset, access};
}

/// Where the layout puts the element that has this row-major number.
Reg Compiler::throughLayout(const View& view, Reg element, SourceLoc loc) {
  const TileLayout& layout = *view.buffer->layout;
  for (const TileIter& digit : layout.shard) {
    if (digit.axis == kMemoryAxis) continue;
    refuse(loc, "'", view.buffer->name, "' is spread along the axis '", digit.axis,
           "', so an access to it cannot be run");
  }
  Reg offset = view.shard.empty() ? address(Add, view.layoutOffset, element, loc) : view.layoutOffset;
  for (size_t i = view.shard.size(); i-- > 0;) {
    const Reg digit = i == 0 ? element : address(FloorMod, element, view.shard[i].extent, loc);
    offset = address(Add, offset, address(Mul, digit, view.shard[i].stride, loc), loc);
    if (i != 0) element = address(FloorDiv, element, view.shard[i].extent, loc);
  }
  if (!layout.swizzle) return offset;
  const Swizzle swizzle = *layout.swizzle;
  const auto [least, most] = std::minmax({swizzle.perElement, swizzle.length, swizzle.atomLength});
  if (least < 0 || most > 31) refuse(loc, "the swizzle of '", view.buffer->name, "' moves bits that no address has");
  return map([swizzle](Machine&, Lane, Word x) { return swizzled(x, swizzle); }, offset);
}

Reg Compiler::addressOf(const Load& node) {
  const Element place = locate(viewOf(node.buffer, node.loc), indexLanes(node.indices)[0], node.loc, false);
  return advance(place.data, place.offset, node.buffer->dtype.totalBits(), node.loc);
}

/// Has `access` compile each lane of a load or store, under that lane's predicate.
void Compiler::forEachElement(const Buffer* buffer, Exprs indices, Expr predicate, SourceLoc loc,
                              FunctionRef<void(const Element&, int part, size_t lane)> access) {
  requireStorable(buffer->dtype, loc);
  const View& view = viewOf(buffer, loc);
  const std::vector<Value> elements = indexLanes(indices);
  const Value enabled = predicate ? value(predicate) : Value();
  for (Reg truth : enabled) number(truth, predicate->loc);
  size_t lane = 0;
  for (const Value& element : elements) {
    const Element place = predicate ? Element() : locate(view, element, loc, true);
    for (int part = 0; part < buffer->dtype.lanes; ++part, ++lane) {
      if (!predicate) {
        access(place, part, lane);
      } else {
        branch(enabled[lane % enabled.size()], capture([&] { access(locate(view, element, loc, true), part, lane); }),
               {});
      }
    }
  }
}

Value Compiler::load(const Load& node) {
  const DType type = node.buffer->dtype;
  const Memory* memory = originOf(node.buffer->data);
  const bool hasOneCopy = inLanes_ && memory && !memory->perLane && !node.predicate;
  Value result;
  forEachElement(node.buffer, node.indices, node.predicate, node.loc,
                 [&](const Element& place, int part, size_t which) {
                   if (which == 0) observe(*this, *node.buffer, node.indices, place, Profiler::Kind::Load);
                   result.push_back(fresh((hasOneCopy ? 0 : perLane()) | place.data.axes | place.offset.axes));
                   emit([=, loaded = result.back()](Machine& m) { m.load(place, type, part, loaded); });
                 });
  return result;
}

/// With no `stored` lanes, the place becomes unset.
void Compiler::store(const Buffer* buffer, Exprs indices, const Value& stored, Expr predicate, SourceLoc loc) {
  const DType type = buffer->dtype;
  const Axes serialAxes = kernel_ ? kernel_->serialAxes : 0;
  noteUse(frame_->origins.get(buffer->data), true);
  forEachElement(buffer, indices, predicate, loc, [&](const Element& place, int part, size_t which) {
    if (which == 0) observe(*this, *buffer, indices, place, Profiler::Kind::Store);
    const Reg source = stored.empty() ? constant(kNeverSet) : stored[which];
    emit([=](Machine& m) { m.store(place, type, part, source); });
    if (serialAxes == 0) return;
    emit([=](Machine& m) {
      for (Lane lane : m.active()) {
        const Word offset = m.column(place.offset)[lane] * type.totalBits() + part * type.bits;
        m.share(m.column(place.data)[lane] + offset, type.element(), m.column(source)[lane], serialAxes, *place.access,
                lane);
      }
    });
  });
}

}  // namespace tirflat::interp
