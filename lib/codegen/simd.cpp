// Prints a `T.vectorized` loop over float32 and float16 in the vector types of GCC and clang. The plain loop follows,
// and takes what is left, which for any other compiler is everything.
//
//   #ifdef TF_LANES
//   for (int32_t j = 0; j < TF_WHOLE(n); j += TF_LANES) tf_put(&Y[j], tf_get(&X[j]) * tf_splat(s));
//   #endif
//   for (int32_t j = TF_WHOLE(n); j < n; ++j) Y[j] = X[j] * s;
//
// A vector holds floats. One of float16 is rounded after each operation, as the scalars are.

#include "codegen/simd.h"

#include <algorithm>

#include "tirflat/analysis/dependences.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/rewriter.h"
#include "tirflat/ir/walk.h"
#include "tirflat/support/override.h"

namespace tirflat::codegen {
namespace {

constexpr int64_t kMostLanes = 8, kFewestLanes = 4;
/// The longest loop that is unrolled, in iterations of the source.
constexpr int64_t kLongestUnrolled = 64;
/// In statements. A 3 x 3 window has 11.
constexpr size_t kLargestUnrolled = 16;
constexpr int kDeepestIndex = 16;

constexpr std::string_view kFloats = R"(// Vectors of floats, at any address. -DTF_NO_VECTORS leaves plain loops.
#if (defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 8)) && !defined(TF_NO_VECTORS)
#ifdef __AVX__
#define TF_LANES 8
#else
#define TF_LANES 4
#endif
#define TF_WHOLE(count) ((count) / TF_LANES * TF_LANES)
#define TF_INLINE static inline __attribute__((always_inline, unused))
typedef float tf_floats __attribute__((vector_size(4 * TF_LANES), aligned(4), may_alias));
typedef int32_t tf_mask __attribute__((vector_size(4 * TF_LANES)));
TF_INLINE tf_floats tf_get(const float* from) { return *(const tf_floats*)from; }
TF_INLINE void tf_put(float* to, tf_floats x) { *(tf_floats*)to = x; }
TF_INLINE tf_floats tf_splat(float x) { return x - (tf_floats){0}; }
TF_INLINE tf_floats tf_pick(tf_mask first, tf_floats a, tf_floats b) {
  return (tf_floats)((first & (tf_mask)a) | (~first & (tf_mask)b));
}
TF_INLINE tf_floats tf_minima(tf_floats a, tf_floats b) { return tf_pick((a < b) | (b != b), a, b); }
TF_INLINE tf_floats tf_maxima(tf_floats a, tf_floats b) { return tf_pick((a > b) | (b != b), a, b); }
#else
#define TF_WHOLE(count) 0
#endif)";

constexpr std::string_view kHalves = R"(#ifdef TF_LANES
#if defined(__F16C__) && TF_LANES == 8
#include <immintrin.h>
TF_INLINE tf_floats tf_get_f16(const uint16_t* from) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)from)); }
TF_INLINE void tf_put_f16(uint16_t* to, tf_floats x) { _mm_storeu_si128((__m128i*)to, _mm256_cvtps_ph(x, 0)); }
#else
TF_INLINE tf_floats tf_get_f16(const uint16_t* from) {
  tf_floats x = {0};
  for (int lane = 0; lane < TF_LANES; ++lane) x[lane] = tf_from_f16(from[lane]);
  return x;
}
TF_INLINE void tf_put_f16(uint16_t* to, tf_floats x) {
  for (int lane = 0; lane < TF_LANES; ++lane) to[lane] = tf_to_f16(x[lane]);
}
#endif
TF_INLINE tf_floats tf_round_f16(tf_floats x) {
  uint16_t bits[TF_LANES];
  tf_put_f16(bits, x);
  return tf_get_f16(bits);
}
#endif)";

constexpr std::string_view kMinus = R"(#ifdef TF_LANES
TF_INLINE tf_floats tf_minus(tf_floats a, tf_floats b) {
  const volatile tf_floats left = a, right = b;
  return left - right;
}
#endif)";

bool isHeld(DType type) { return type == kFloat32 || type == kFloat16; }
bool isMinOrMax(Expr e) { return asBinary(e, BinaryOp::Min) || asBinary(e, BinaryOp::Max); }
bool isSum(Expr e) { return asBinary(e, BinaryOp::Add) || asBinary(e, BinaryOp::Sub); }

/// Whether vectors have an instruction for it.
bool isArithmetic(Expr e) {
  if (!isHeld(e->type)) return false;
  if (const auto* cast = e->as<Cast>()) {
    // An integer that a float32 would round is beyond float16's range either way.
    return isHeld(cast->operand->type) || (e->type == kFloat16 && cast->operand->type.isInteger());
  }
  const auto* binary = e->as<Binary>();
  return binary && (binary->op <= BinaryOp::Div || isMinOrMax(e));
}

const Call* asMath(Expr e) {
  const auto* call = e->as<Call>();
  return call && infoOf(call->op).family == Family::Math ? call : nullptr;
}

class VectorPrinter {
 public:
  VectorPrinter(ExprPrinter& p, const For& loop) : p_(p), frame_(p.frame()), build_(frame_.build), loop_(loop) {}

  std::optional<Code> print() {
    if (!takeBody() || !lanesStayApart()) return std::nullopt;
    p_.prelude().include("stdint.h");
    p_.prelude().define("tf_floats", kFloats);
    Writer& out = *frame_.out;
    out.directive("#ifdef TF_LANES");
    whole_ = callTo("TF_WHOLE", p_.index(loop_.end));
    for (const Stmt s : body_) hoistInvariants(valueOf(s));
    {
      const Frame::Scope scope(frame_);
      const std::string name = frame_.define(loop_.var);
      frame_.analyzer.bindLoop(loop_);
      if (const auto extent = loop_.literalExtent();
          extent && *extent <= kLongestUnrolled && body_.size() <= kLargestUnrolled) {
        out.line("#pragma GCC unroll ", *extent / kFewestLanes);
      }
      out.open("for (", frame_.typeOf(loop_.var), ' ', name, " = 0; ", name, " < ", whole_, "; ", name,
               " += TF_LANES)");
      for (const Stmt s : body_) {
        const Override at(out.origin, frame_.unit.originOf(s->loc));
        printStatement(s);
      }
      out.close();
    }
    out.directive("#endif");
    return whole_;
  }

 private:
  static Expr valueOf(Stmt s) { return s->as<Let>() ? s->cast<Let>().value : s->cast<Store>().value; }
  bool varies(Expr e) { return mentionsAny(e, varying_); }

  bool isContiguous(const Buffer& buffer, Exprs indices) {
    if (!isHeld(buffer.dtype) || !buffer.isFlat() || frame_.isPunned(buffer.data, buffer.dtype)) return false;
    Analyzer& analyzer = frame_.analyzer;
    return indices[0]->type.isIndex() &&
           !analyzer.dependsOn(analyzer.linear(indices[0]) - analyzer.linear(loop_.var), varying_);
  }
  bool isContiguous(Expr e) { return e->as<Load>() && isContiguous(*e->cast<Load>().buffer, e->cast<Load>().indices); }

  /// Takes lets of floats and stores to neighbouring floats, and writes out the lets of indices.
  bool takeBody() {
    const auto needsStatement = [](Expr e) { return e->effect == Effect::ChangesState || e->as<LetIn>(); };
    if (findExpr(loop_.body, needsStatement)) return false;
    const Analyzer::Scope scope(frame_.analyzer);
    frame_.analyzer.bindLoop(loop_);
    Rewriter indices(build_);
    bool gains = false;
    for (const Stmt& original : loop_.body) {
      if (!original->as<Let>() && !original->as<Store>()) return false;
      const Stmt s = indices.apply(only(original))[0];
      const Expr value = valueOf(s);
      const auto* let = s->as<Let>();
      if (let && value->type.isIndex() && value->effect == Effect::Pure && value->depth <= kDeepestIndex) {
        indices.replace(let->var, value);
        continue;
      }
      if (let ? !isHeld(value->type) : !isContiguous(*s->cast<Store>().buffer, s->cast<Store>().indices)) return false;
      // A float16 that is only moved keeps its bits, and a conversion might change those of a NaN.
      const bool isComputed =
          isArithmetic(value) || asMath(value) || value->as<FloatImm>() || (value->as<Var>() && varies(value));
      if (value->type == kFloat16 && !isComputed) return false;
      gains |= isArithmetic(value) ||
               (value->type == kFloat32 ? isContiguous(value) || !varies(value) : asMath(value) != nullptr);
      if (let) varying_.push_back(let->var);
      body_.push_back(s);
    }
    return gains;
  }

  bool lanesStayApart() {
    if (hasFlag(loop_.annotations, keys::kIndependent)) return true;
    const Stmt whole = &loop_;
    const Accesses accesses(build_, frame_.aliases, only(whole));
    const auto mayBeShared = [&](const RootAccesses& written) {
      return written.isWritten && std::ranges::any_of(accesses.roots, [&](const RootAccesses& other) {
               return frame_.aliases.mayOverlap(written.root, other.root);
             });
    };
    if (accesses.unknownEffect || std::ranges::any_of(accesses.roots, mayBeShared)) return false;
    Dependences dependences(build_, frame_.analyzer, frame_.aliases, accesses);
    return !dependences.findConflict(
        [&](auto& a, auto& b) { return dependences.mayConflict(a, b, Vars(&loop_.var, 1)); });
  }

  /// The compiler cannot see that the loop's stores leave them alone. One that is only a load is as quick as a
  /// register.
  void hoistInvariants(Expr e) {
    if (varies(e)) return isArithmetic(e) ? forEachOperand(e, [&](Expr operand) { hoistInvariants(operand); }) : void();
    if (!isHeld(e->type) || e->effect == Effect::Pure || (e->as<Load>() && e->type == kFloat32) || hoisted_.contains(e))
      return;
    Code value = p_.widened(e);
    if (loop_.literalExtent().value_or(0) < kMostLanes) value = conditional(infix(whole_, ">", {"0"}), value, {"0"});
    hoisted_[e] = frame_.unit.names.local("same");
    frame_.out->line("const float ", hoisted_[e], " = ", value, ';');
  }

  /// The name of a helper for vectors of this type.
  std::string helper(std::string_view name, DType type) {
    if (type == kFloat32) return std::string(name);
    p_.prelude().helper("from_f16");
    p_.prelude().helper("to", kFloat16);
    p_.prelude().define("tf_get_f16", kHalves);
    return concat(name, "_f16");
  }

  Code addressOf(const Buffer& buffer, Exprs indices, bool reads) { return p_.address(buffer, indices[0], reads).code; }

  void printStatement(Stmt s) {
    const Expr value = valueOf(s);
    if (const auto* let = s->as<Let>()) {
      const Code lanes = vector(value);
      vectors_[let->var] = frame_.unit.names.local(let->var->name);
      frame_.out->line("const tf_floats ", vectors_[let->var], " = ", lanes, ';');
      if (!findExpr(body_, [&](Expr e) { return e == let->var; })) frame_.out->line("(void)", vectors_[let->var], ';');
      return;
    }
    const Store& store = s->cast<Store>();
    const Code stored = unrounded(value);
    frame_.out->line(callTo(helper("tf_put", value->type), addressOf(*store.buffer, store.indices, false), stored),
                     ';');
  }

  Code vector(Expr e) {
    Code code = unrounded(e);
    const auto* binary = e->as<Binary>();
    const bool picksExact = isMinOrMax(e) && !isSum(binary->left) && !isSum(binary->right);
    const bool isExact = !isArithmetic(e) || !varies(e) || picksExact;
    return e->type == kFloat16 && !isExact ? callTo(helper("tf_round", e->type), code) : code;
  }

  Code unrounded(Expr e) {
    if (!varies(e)) return callTo("tf_splat", hoisted_.contains(e) ? Code{hoisted_[e]} : p_.widened(e));
    if (vectors_.contains(e)) return {vectors_[e]};
    const auto get = [&](const auto& place) { return callTo(helper("tf_get", e->type), place); };
    if (isContiguous(e)) return get(addressOf(*e->cast<Load>().buffer, e->cast<Load>().indices, true));
    if (!isArithmetic(e)) return get(laneByLane(e));
    if (const auto* cast = e->as<Cast>()) {
      return vector(isHeld(cast->operand->type) ? cast->operand : build_.cast(kFloat32, cast->operand));
    }
    const auto& binary = e->cast<Binary>();
    // Rounding keeps order and turns no sum into a zero, so it can wait until after a minimum or maximum.
    const auto operand = [&](Expr x) { return isMinOrMax(e) && isSum(x) ? unrounded(x) : vector(x); };
    const Code left = operand(binary.left), right = operand(binary.right);
    if (isMinOrMax(e)) return callTo(binary.op == BinaryOp::Min ? "tf_minima" : "tf_maxima", left, right);
    if (frame_.staysUnfused(binary)) return p_.prelude().define("tf_minus", kMinus), callTo("tf_minus", left, right);
    constexpr std::string_view kSymbols[] = {"+", "-", "*", "/"};
    return infix(left, kSymbols[static_cast<size_t>(binary.op)], right);
  }

  std::string declareArray(DType type, std::string_view name) {
    const std::string array = frame_.unit.names.local(name);
    frame_.out->line(frame_.type(type), ' ', array, "[TF_LANES];");
    return array;
  }

  /// Computes what vectors cannot in a loop over the lanes. Gives the array of the results.
  std::string laneByLane(Expr e) {
    // The parts that are vectors go through arrays too.
    std::vector<std::pair<const Var*, std::string>> spilled;
    const auto spill = [&](Expr part) {
      const Code value = unrounded(part);
      spilled.emplace_back(build_.var("operand", part->type), declareArray(part->type, "operand"));
      frame_.out->line(callTo(helper("tf_put", part->type), spilled.back().second, value), ';');
      return spilled.back().first;
    };
    if (const Call* call = asMath(e)) {
      ExprList operands(call->args);
      for (Expr& operand : operands) {
        // A function of float16 is computed in double. Vectors widen its operands far faster than single lanes do.
        const bool widens = operand->type == kFloat16;
        if (widens) operand = build_.cast(kFloat32, operand);
        if (isArithmetic(operand) && varies(operand)) operand = spill(operand);
        if (widens) operand = build_.cast(kFloat64, operand);
      }
      e = build_.convert(build_.withArgs(*call, operands), e->type);
    }
    const Var* lane = build_.var("lane", loop_.var->type);
    SmallVector<Replacement> values = {{loop_.var, build_.add(loop_.var, Expr{lane})}};
    for (const Var* var : varying_) {
      if (var != loop_.var && mentions(e, var)) values.push_back({var, spill(var)});
    }
    const std::string results = declareArray(e->type, "lanes");
    const Frame::Scope scope(frame_);
    const std::string index = frame_.define(lane);
    frame_.analyzer.bindRange(lane, loop_.begin, build_.integer(kMostLanes, lane->type));
    for (const auto& [var, array] : spilled) frame_.defineAtFileScope(var, concat(array, '[', index, ']'));
    const Code value = p_.implicit(substitute(build_, e, values));
    frame_.out->line("for (", frame_.typeOf(lane), ' ', index, " = 0; ", index, " < TF_LANES; ++", index, ") ", results,
                     '[', index, "] = ", value, ';');
    return results;
  }

  ExprPrinter& p_;
  Frame& frame_;
  Builder& build_;
  const For& loop_;
  StmtList body_;
  /// The loop's variable, and the lets of floats.
  VarList varying_ = {loop_.var};
  /// The end of the last whole vector.
  Code whole_;
  std::unordered_map<Expr, std::string> hoisted_;
  /// The names of the lets of floats.
  std::unordered_map<Expr, std::string> vectors_;
};

}  // namespace

std::optional<Code> printWholeVectors(ExprPrinter& p, const For& loop) {
  if (p.frame().unit.isCuda() || !isVectorized(&loop) || !isLiteral(loop.begin, 0) || loop.step ||
      !loop.var->type.isIndex() || loop.end->effect != Effect::Pure ||
      findExpr(loop.end, [](Expr e) { return e->as<LetIn>(); }) ||
      loop.literalExtent().value_or(kFewestLanes) < kFewestLanes) {
    return std::nullopt;
  }
  return VectorPrinter(p, loop).print();
}

bool holdsRegisterTile(const For& loop) {
  const int64_t extent = loop.literalExtent().value_or(0);
  return loop.loopKind == LoopKind::Unrolled && extent > 1 && extent <= kLongestUnrolled &&
         findStmt(loop.body, &isVectorized);
}

bool stepsRegisterTile(const For& loop) {
  const For* tile = loop.body.size() == 1 ? loop.body[0]->as<For>() : nullptr;
  const auto isRolled = [](Stmt s) { return isLoop(s) && !isVectorized(s); };
  return loop.loopKind == LoopKind::Serial && loop.annotations.empty() && tile && holdsRegisterTile(*tile) &&
         !findStmt(tile->body, isRolled);
}

}  // namespace tirflat::codegen
