// The statements that define buffers. Their geometry is evaluated once, into the registers of a `View`.

#include <algorithm>

#include "interp/compiler.h"

namespace tirflat::interp {
namespace {

using enum BinaryOp;

bool isAmong(Expr e, Vars vars) { return std::find(vars.begin(), vars.end(), e) != vars.end(); }

}  // namespace

const View& Compiler::viewOf(const Buffer* buffer, SourceLoc loc) {
  const View* view = frame_->views.get(buffer);
  if (!view) refuse(loc, "the buffer '", buffer->name, "' is given no memory");
  variable(*buffer->data);  // counts as a use of its memory
  return *view;
}

View* Compiler::declare(const Buffer& buffer, Reg data) {
  SmallVector<Dimension> dimensions;
  for (Expr extent : buffer.shape) dimensions.push_back({constant(0), scalar(extent)});
  return newView(buffer, data, withStrides(buffer, dimensions, {}));
}

std::span<const Dimension> Compiler::withStrides(const Buffer& buffer, std::span<Dimension> dimensions,
                                                 std::span<const DimAlign> alignments) {
  for (size_t axis = dimensions.size(); axis-- > 0;) {
    Reg& stride = dimensions[axis].stride;
    if (!buffer.strides.empty() && !buffer.layout) {
      stride = scalar(buffer.strides[axis]);
    } else if (axis + 1 == dimensions.size()) {
      stride = constant(1);
    } else {
      stride = address(Mul, dimensions[axis + 1].stride, dimensions[axis + 1].extent, buffer.loc);
    }
    for (const DimAlign& alignment : alignments) {
      if (alignment.axis != static_cast<int>(axis) || alignment.factor == 0) continue;
      const Reg lacking = address(Sub, constant(alignment.offset), stride, alignment.loc);
      stride =
          address(Add, stride, address(FloorMod, lacking, constant(alignment.factor), alignment.loc), alignment.loc);
    }
  }
  return keep<Dimension>(dimensions);
}

View* Compiler::newView(const Buffer& buffer, Reg data, std::span<const Dimension> dimensions) {
  View* view =
      arena_.make(View{&buffer, data, buffer.elemOffset ? scalar(buffer.elemOffset) : constant(0), dimensions});
  if (const TileLayout* layout = buffer.layout) {
    SmallVector<Dimension> shard;
    for (const TileIter& digit : layout->shard) {
      shard.push_back({{}, scalar(digit.extent), digit.axis == kMemoryAxis ? scalar(digit.stride) : constant(0)});
    }
    view->shard = keep<Dimension>(shard);
    view->layoutOffset = constant(0);
    for (const TileOffset& offset : layout->offsets) {
      if (offset.axis == kMemoryAxis)
        view->layoutOffset = address(Add, view->layoutOffset, scalar(offset.value), buffer.loc);
    }
  }
  frame_->views[&buffer] = view;
  return view;
}

/// The lowest element that the view can name, and the one after the highest. They are equal if it is empty.
std::pair<Reg, Reg> Compiler::reach(const View& view) {
  const SourceLoc loc = view.buffer->loc;
  const TileLayout* layout = view.buffer->layout;
  SmallVector<Dimension> digits(view.shard.empty() ? view.dimensions : view.shard);
  for (const TileIter& copies : layout ? layout->replica : std::span<const TileIter>()) {
    if (copies.axis == kMemoryAxis) digits.push_back({{}, scalar(copies.extent), scalar(copies.stride)});
  }
  const Reg zero = constant(0);
  const Reg one = constant(1);
  Reg low = layout ? view.layoutOffset : zero;
  Reg high = low;
  Reg fewest = one;
  for (const Dimension& digit : digits) {
    const Reg last = address(Mul, address(Sub, digit.extent, one, loc), digit.stride, loc);
    low = address(Add, low, address(Min, last, zero, loc), loc);
    high = address(Add, high, address(Max, last, zero, loc), loc);
    fewest = address(Min, fewest, digit.extent, loc);
  }
  if (layout && layout->swizzle) {
    const Swizzle& swizzle = *layout->swizzle;
    const int moved = swizzle.perElement + swizzle.length + (swizzle.inner ? 0 : swizzle.atomLength);
    high = address(BitOr, high, constant(static_cast<Word>(lowBits(std::clamp(moved, 0, 62)))), loc);
  }
  const Reg hasElements = compare(Greater, fewest, zero, kInt64);
  const Reg end = address(Add, address(Add, high, one, loc), view.offset, loc);
  return {select(hasElements, address(Add, low, view.offset, loc), zero), select(hasElements, end, zero)};
}

Memory& Compiler::newMemory(const Buffer& buffer, Scope scope) {
  requireStorable(buffer.dtype, buffer.loc);
  MemoryKind kind = scope.kind;
  if (kind == MemoryKind::Global && kernel_) kind = kernel_->allocatesLocally ? MemoryKind::Local : MemoryKind::Shared;
  Memory& memory = machine_.newMemory(buffer.name, buffer.dtype, kind, buffer.loc);
  memory.isDynamicShared = scope.isDynamicShared();
  memory.perLane = inLanes_;
  memoryCount_ = memory.id;
  frame_->origins[buffer.data] = &memory;
  define(buffer.data, {constant(Pointer::to(memory.id))});
  return memory;
}

/// Sizes the memory for the view. A negative stride reaches below the pointer, which then moves up to make room.
void Compiler::reserve(Memory& memory, View& view, Expr condition) {
  const Buffer& buffer = *view.buffer;
  auto [low, end] = reach(view);
  if (!buffer.strides.empty() || buffer.layout || buffer.elemOffset) {
    const Reg below = address(Sub, constant(0), address(Min, low, constant(0), buffer.loc), buffer.loc);
    view.data = advance(view.data, below, buffer.dtype.totalBits(), buffer.loc);
    define(buffer.data, {view.data});
    end = address(Add, end, below, buffer.loc);
  }
  resize(memory, condition ? select(scalar(condition), end, constant(0)) : end);
  openMemories_.push_back(&memory);
}

void Compiler::resize(Memory& memory, Reg elements) {
  emit([id = memory.id, bits = std::min(memory.dtype.totalBits(), 1 << 20), elements](Machine& m) {
    const Column needed = m.column(elements);
    Word most = 0;
    for (Lane lane : m.active()) most = std::max(most, needed[lane]);
    m.allocate(m.memory(id), std::min(most, Pointer::kMaxOffset) * bits);
  });
}

Memory& Compiler::allocate(const Buffer& buffer, Expr condition) {
  Memory& memory = newMemory(buffer, buffer.scope());
  reserve(memory, *declare(buffer, constant(Pointer::to(memory.id))), condition);
  return memory;
}

Compiler::Parameter Compiler::defineArray(const Param& param, DType dtype) {
  Buffer bare{.loc = param.var->loc, .name = param.var->name, .dtype = dtype, .data = param.var};
  Memory& memory = newMemory(param.buffer ? *param.buffer : bare, {});
  const Reg data = constant(Pointer::to(memory.id));
  define(param.var, {data});
  if (!param.buffer) return {&memory};
  const View* view = nullptr;
  const Code code = capture([&] {
    view = declare(*param.buffer, data);
    resize(memory, reach(*view).second);
  });
  return {&memory, code, view};
}

void Compiler::initialize(const Allocate& node, Memory& memory) {
  const DType type = node.buffer->dtype.element();
  std::vector<Word> words;
  for (Expr literal : node.contents) {
    const auto* real = literal->as<FloatImm>();
    words.push_back(real ? convert(fromReal(real->value, kFloat64), kFloat64, type)
                         : convert(literal->cast<IntImm>().value, literal->type, type));
  }
  memory.kind = MemoryKind::Global;  // nothing writes it, so all threads can share it
  memory.perLane = false;
  emit([id = memory.id, type, contents = keep<Word>(words), at = where(node.loc)](Machine& m) {
    const size_t count = std::min<size_t>(contents.size(), m.memory(id).storage.bits / type.bits);
    for (size_t i = 0; i < count; ++i) m.poke(m.memory(id), type, i, contents[i]);
    m.countSteps(1, count + 1, at);
  });
}

void Compiler::realize(const Realize& node) {
  if (!node.allocates) return;
  const Buffer& buffer = *node.region.buffer;
  SmallVector<Dimension> dimensions;
  for (const Range& range : node.region.ranges) dimensions.push_back(bounds(range, node.loc));
  Memory& memory = newMemory(buffer, node.scope.empty() ? buffer.scope() : Scope::named(node.scope));
  const Reg data = constant(Pointer::to(memory.id));
  reserve(memory, *newView(buffer, data, withStrides(buffer, dimensions, node.alignments)), node.condition);
}

Dimension Compiler::bounds(const Range& range, SourceLoc loc) {
  const Reg begin = scalar(range.begin);
  return {begin, range.end ? address(Sub, scalar(range.end), begin, loc) : constant(1)};
}

void Compiler::bind(const Bind& node) {
  const Buffer& buffer = *node.view;
  const View& source = viewOf(node.source.buffer, node.loc);
  const size_t rank = node.source.ranges.size();
  if (buffer.dtype != source.buffer->dtype || buffer.rank() > rank) {
    refuse(node.loc, "'", buffer.name, "' has another type than '", source.buffer->name, "', or more dimensions");
  }
  for (const Var* var : node.defines) frame_->vars[var] = {};
  Value corner;
  SmallVector<Dimension> dimensions;
  for (size_t axis = 0; axis < rank; ++axis) {
    const Dimension region = bounds(node.source.ranges[axis], node.loc);
    requireWithin(source, axis, region, node.loc);
    corner.push_back(region.begin);
    if (axis + buffer.rank() < rank) {
      requireEqual(node, "the extent of a dropped dimension", constant(1), region.extent);
    } else {
      dimensions.push_back({constant(0), region.extent, source.dimensions[axis].stride});
    }
  }
  View* view = arena_.make(View{&buffer, {}, {}, keep<Dimension>(dimensions), {}, {}, &source, keep<Reg>(corner)});
  frame_->origins[buffer.data] = frame_->origins.get(source.buffer->data);
  bindGeometry(node, *view);
  frame_->views[&buffer] = view;
}

/// Gives the view's variables the geometry of the source, and checks what the view states for itself.
void Compiler::bindGeometry(const Bind& node, View& view) {
  const Buffer& buffer = *node.view;
  const Element first = locate(*view.source, Value(view.corner), node.loc, false);
  const Memory* memory = frame_->origins.get(buffer.data);
  const bool laidOut = !memory || !memory->provisional;
  struct Claim {
    Expr stated;
    Reg actual;
    std::string_view what;
  };
  SmallVector<Claim> claims;
  const auto match = [&](Expr stated, Reg actual, std::string_view what, bool checked) {
    if (isAmong(stated, node.defines) && frame_->vars.get(stated->as<Var>()).empty()) {
      define(stated->as<Var>(), {cast(actual, kInt64, stated->type, node.loc)});
      checked = true;  // it may not fit the variable
    }
    if (checked) claims.push_back({stated, actual, what});
  };
  for (size_t axis = 0; axis < buffer.rank(); ++axis) {
    match(buffer.shape[axis], view.dimensions[axis].extent, "an extent", true);
    if (buffer.strides.empty()) continue;
    match(buffer.strides[axis], view.dimensions[axis].stride, "a stride", laidOut && !isLiteral(buffer.shape[axis], 1));
  }
  if (buffer.elemOffset) match(buffer.elemOffset, first.offset, "the offset", laidOut);
  for (const Claim& claim : claims) requireEqual(node, claim.what, scalar(claim.stated), claim.actual);
  define(buffer.data,
         {buffer.elemOffset ? first.data : advance(first.data, first.offset, buffer.dtype.totalBits(), node.loc)});
}

void Compiler::requireEqual(const Bind& node, std::string_view what, Reg stated, Reg actual) {
  require(compare(Equal, stated, actual, kInt64), node.loc, [=, node = &node](Machine& m, Lane lane) {
    return concat("'", node->view->name, "' takes ", what, " to be ", m.column(stated)[lane], ", but in '",
                  node->source.buffer->name, "' it is ", m.column(actual)[lane]);
  });
}

void Compiler::requireWithin(const View& source, size_t axis, const Dimension& region, SourceLoc loc) {
  const Dimension whole = source.dimensions[axis];
  const Reg start = address(Sub, region.begin, whole.begin, loc);
  const Reg room = address(Sub, whole.extent, address(Add, start, region.extent, loc), loc);
  const Reg within = compare(GreaterEqual, address(Min, start, room, loc), constant(0), kInt64);
  require(within, loc, [=, name = source.buffer->name](Machine& m, Lane lane) {
    return concat("the region ", rangeText(m, region, lane), " is out of bounds: dimension ", axis, " of ", name,
                  " is ", rangeText(m, whole, lane));
  });
}

/// A pointer into a tagged memory that was made from a plain address moves into that memory.
Reg Compiler::placeInTaggedMemory(const Var& var, Reg pointer) {
  const std::vector<TaggedMemory>& all = machine_.options.memories;
  const auto tagged =
      std::find_if(all.begin(), all.end(), [&](const TaggedMemory& m) { return m.scope == var.scope.name; });
  Word shift = 0;
  if (tagged != all.end() && tagged->headAddress) {
    Memory*& memory = taggedMemories_[var.scope.name];
    if (!memory) {
      memory = &machine_.newMemory(var.scope.name, kUInt8, var.scope.kind, var.loc);
      machine_.allocate(*memory, tagged->capacityBits);
    }
    shift =
        static_cast<Word>(static_cast<uint64_t>(Pointer::to(memory->id)) - Pointer::fromInteger(*tagged->headAddress));
  }
  const auto place = [shift, var = &var, at = where(var.loc)](Machine& m, Lane lane, Word address) {
    if (Pointer::memoryOf(address) != 0) return address;
    if (shift == 0) {
      throw m.trap(Trap::Cause::Unsupported, at, lane,
                   concat("'", var->name, "' is an address in \"", var->scope.name,
                          "\", whose head_address must be given with --config"));
    }
    return static_cast<Word>(static_cast<uint64_t>(address) + shift);
  };
  return map(place, pointer);
}

}  // namespace tirflat::interp
