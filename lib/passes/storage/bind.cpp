// A bound view becomes a slice of its source's layout, and the variables of its geometry take that slice's values.
// TVM's matching passes are StorageFlatten and LowerMatchBuffer.
//
//   V = T.match_buffer(A[2:5, 3:7], (3, 4), strides=[pitch, 1], elem_offset=start)    # A is 6 x 10
//   V[r, c] = start + pitch
// becomes
//   A_flat[r * 10 + c + 23] = 33

#include <algorithm>

#include "passes/storage/view.h"

namespace tirflat {
namespace {

class Binder {
 public:
  Binder(InsertionPoint& point, Rewriter& rewriter, const StorageUses& uses, const Bind& bind, const View& source)
      : point_(point),
        rewriter_(rewriter),
        uses_(uses),
        bind_(bind),
        view_(*bind.view),
        region_(point.windows(bind.source.ranges, view_.name)),
        source_(source),
        result_{source.flat, source.layout.slice(region_, std::min(view_.rank(), region_.size())), source.fitsInt32},
        undefined_(bind.defines) {}

  View run() {
    checkRegion();
    // All the variables get their values first, since any other part of the geometry may use them.
    forEachField([&](const Field& field) { define(field); });
    for (const Var* var : undefined_) {
      if (var && var != view_.data) {
        fail(bind_.loc, "cannot work out '", var->name,
             "' from this region; it must stand alone as an extent, a stride or the offset of '", view_.name, "'");
      }
    }
    forEachField([&](const Field& field) { check(field); });
    bindData();
    if (view_.autoBroadcast) result_.layout.broadcastUnitAxes();
    return std::move(result_);
  }

 private:
  enum class Part : uint8_t { Extent, Stride, Offset };
  struct Field {
    Part part;
    size_t axis;
    Expr declared;
    const Linear& actual;
  };

  std::span<const Layout::Axis> axes() const { return result_.layout.axes(); }
  std::string_view sourceName() const { return bind_.source.buffer->name; }
  bool isStrided() const { return !result_.layout.isTiled() && result_.layout.groupCount() == 1; }

  void forEachField(FunctionRef<void(const Field&)> visit) const {
    for (size_t d = 0; d < view_.rank(); ++d) visit({Part::Extent, d, view_.shape[d], axes()[d].extent});
    for (size_t d = 0; d < view_.strides.size(); ++d) visit({Part::Stride, d, view_.strides[d], axes()[d].stride});
    if (view_.elemOffset) visit({Part::Offset, 0, view_.elemOffset, result_.layout.offset()});
  }

  std::string nameOf(const Field& field) const {
    if (field.part == Part::Offset) return concat("the elem_offset of '", view_.name, "'");
    return concat(field.part == Part::Extent ? "the extent" : "the stride", " of axis ", field.axis, " of '",
                  view_.name, "'");
  }

  void checkRegion() {
    if (view_.rank() > region_.size()) {
      fail(bind_.loc, "'", view_.name, "' has ", view_.rank(), " axes, but the region of '", sourceName(),
           "' has only ", region_.size());
    }
    if (view_.dtype != bind_.source.buffer->dtype) {
      fail(bind_.loc, "'", view_.name, "' holds ", view_.dtype, ", but '", sourceName(), "' holds ",
           bind_.source.buffer->dtype);
    }
    for (size_t d = 0; d < region_.size(); ++d) {
      const Window& window = region_[d];
      const Layout::Axis& axis = source_.layout.axes()[d];
      const auto range = [&](const Linear& begin, const Linear& extent) {
        return concat(point_.describe(begin), ":", point_.describe(begin + extent));
      };
      if (d + view_.rank() < region_.size()) {
        point_.requireEqual(window.extent, 1, [&] {
          return concat("'", view_.name, "' leaves out axis ", d, " of '", sourceName(),
                        "', so the extent of that axis, ", point_.describe(window.extent), ", must be 1");
        });
      }
      if (bind_.source.buffer->autoBroadcast || axis.extent.readsMemory()) continue;
      const auto inside = [&] {
        return concat("the range ", range(window.begin, window.extent), " of '", view_.name, "' must lie within ",
                      range(axis.origin, axis.extent), ", axis ", d, " of '", sourceName(), "'");
      };
      point_.requireLessEqual(axis.origin, window.begin, inside);
      point_.requireLessEqual(window.begin + window.extent, axis.origin + axis.extent, inside);
    }
  }

  void requireStrided(std::string_view what) const {
    if (isStrided()) return;
    fail(bind_.loc, what, " has no value, since '", sourceName(), "' has ",
         result_.layout.isTiled() ? "a tiled layout" : "axis separators",
         "; only loads and stores can go through this view");
  }

  void define(const Field& field) {
    const auto place = std::ranges::find(undefined_, field.declared);
    if (place == undefined_.end()) return;
    const Var* var = std::exchange(*place, nullptr);
    defining_.push_back(&field.actual);
    if (field.part != Part::Extent && uses_.mentioned.get(var)) requireStrided(nameOf(field));
    Expr value = result_.indexFor(point_, field.actual);
    if (value->type.bits > var->type.bits && !result_.fitsInt32 && uses_.mentioned.get(var)) {
      point_.requireLessEqual(field.actual, var->type.maxValue(), [&] {
        return concat(nameOf(field), " must fit in ", var->type, ", the type of '", var->name, "'");
      });
    }
    if (var->type == kInt64) value = point_.analyzer.expr(field.actual, kInt64);
    rewriter_.replace(var, point_.build.convert(value, var->type));
  }

  void check(const Field& field) {
    if (field.part != Part::Extent && !isStrided()) return;
    if (field.part == Part::Offset) {
      point_.requireMultiple(field.actual, view_.offsetFactor, [&] {
        return concat(nameOf(field), ", ", point_.describe(field.actual), ", must be a multiple of its offset_factor, ",
                      view_.offsetFactor);
      });
    }
    if (std::ranges::find(defining_, &field.actual) != defining_.end()) return;
    if (field.part == Part::Stride && axes()[field.axis].extent == Linear(1)) return;
    const Linear declared = point_.value(field.declared, view_.name);
    point_.requireEqual(declared, field.actual, [&] {
      return concat(nameOf(field), " is ", point_.describe(declared), ", but must match its region of '", sourceName(),
                    "', which has ", point_.describe(field.actual));
    });
  }

  /// Whoever gets the pointer takes the view's declared geometry on trust.
  void bindData() {
    if (!uses_.mentioned.get(view_.data)) return rewriter_.replace(view_.data, result_.flat->data);
    requireStrided(concat("'", view_.name, ".data'"));
    if (view_.strides.empty() && !result_.flat->scope().isFragment()) requireCompact();
    if (view_.elemOffset || result_.layout.offset() == Linear())
      return rewriter_.replace(view_.data, result_.flat->data);
    if (result_.flat->scope().isFragment()) {
      fail(bind_.loc, "'", view_.name, "' starts at element ", point_.describe(result_.layout.offset()),
           " of the fragments '", sourceName(), "', and has no elem_offset to say so; give it an offset_factor");
    }
    Builder& build = point_.build;
    const Expr first = build.addressOf(result_.flat, {result_.indexFor(point_, result_.layout.offset())});
    if (!uses_.declaredOver.get(view_.data)) return rewriter_.replace(view_.data, first);
    const Var* pointer = build.pointer(view_.data->name, result_.flat->dtype, result_.flat->scope());
    point_.append(build.let(pointer, first), "name the view's pointer");
    rewriter_.replace(view_.data, pointer);
  }

  void requireCompact() {
    for (size_t d = 0; d < axes().size(); ++d) {
      if (axes()[d].extent == Linear(1)) continue;
      const Linear compact = result_.layout.compactStride(d);
      point_.requireEqual(axes()[d].stride, compact, [&] {
        return concat("'", view_.name, "' hands out its pointer and declares no strides, so the stride of axis ", d,
                      " must be ", point_.describe(compact), ", but in '", sourceName(), "' it is ",
                      point_.describe(axes()[d].stride), "; give the view strides");
      });
    }
  }

  InsertionPoint& point_;
  Rewriter& rewriter_;
  const StorageUses& uses_;
  const Bind& bind_;
  const Buffer& view_;
  const std::vector<Window> region_;
  const View& source_;
  View result_;
  /// The variables to define. Each becomes null when it has its value.
  VarList undefined_;
  /// The values that went to a variable, and so need no check.
  SmallVector<const Linear*> defining_;
};

}  // namespace

View bindView(InsertionPoint& point, Rewriter& rewriter, const StorageUses& uses, const Bind& bind,
              const View& source) {
  return Binder(point, rewriter, uses, bind, source).run();
}

}  // namespace tirflat
