// An entry point in the ABI of apache-tvm-ffi. It takes the function's parameters as tensors and numbers, works the
// symbols out from the tensors, checks all that the function assumes, and calls the plain entry point.
// TVM's matching pass is MakePackedAPI.

#include "codegen/ffi.h"

#include <algorithm>

#include "codegen/expr_printer.h"
#include "tirflat/analysis/layout.h"
#include "tirflat/ir/keys.h"
#include "tirflat/ir/walk.h"
#include "tirflat/script/script.h"

namespace tirflat::codegen {
namespace {

/// DLPack's name for the kind of a type.
std::string typeCodeOf(DType type) {
  switch (type.code) {
    case TypeCode::Handle: return "kDLOpaqueHandle";
    case TypeCode::Bool: return "kDLBool";
    case TypeCode::Int: return "kDLInt";
    case TypeCode::UInt: return "kDLUInt";
    case TypeCode::Float: return "kDLFloat";
    case TypeCode::BFloat: return "kDLBfloat";
    default: return concat("kDLF", concat(type.element()).substr(1));
  }
}

bool isContiguous(const Buffer* buffer) { return buffer && buffer->strides.empty(); }

class FfiPrinter {
 public:
  FfiPrinter(Unit& unit, const Function& function) : unit_(unit), frame_(unit, function), scope_(frame_) {
    frame_.out = &out_;
  }

  std::string print(std::string_view symbol) {
    const std::vector<Step> steps = solveSymbols();
    checkCount();
    const auto isPointer = [](const Param& param) { return param.var->type.isHandle(); };
    const bool hasViews = std::ranges::any_of(arguments_, isPointer);
    if (hasViews) out_.line("tf_ffi_view tf_views[", arguments_.size(), "];");
    if (hasViews || unit_.isCuda())
      out_.line("DLDevice tf_device = {", unit_.isCuda() ? "kDLCUDA" : "kDLCPU", ", -1};");
    for (size_t i = 0; i < arguments_.size(); ++i) isPointer(arguments_[i]) ? takeView(i) : takeScalar(i);
    for (const Step& step : steps) defineSymbol(step);
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (arguments_[i].buffer) checkGeometry(i);
    }
    if (hasFlag(function().attributes, keys::kNoAlias)) checkOverlaps();
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (isPointer(arguments_[i])) definePointer(i);
    }
    checkPreconditions();
    call(symbol);

    std::string body;
    out_.finish(body);
    defineFfiHelpers(unit_.prelude, body);
    const std::vector<std::string> parameters = {"void* tf_self", "const TVMFFIAny* tf_args", "int32_t tf_count",
                                                 "TVMFFIAny* tf_result"};
    return concat('\n', unit_.isCuda() ? "extern \"C\" " : "",
                  declarator(concat("TVM_FFI_DLL_EXPORT int __tvm_ffi_", symbol), parameters), " {\n", body, "}\n");
  }

 private:
  /// Says that `declared`, an extent, a stride or an offset, has the value of the C expression `actual`.
  struct Equation {
    Expr declared;
    std::string actual;
    /// "axis 1 of 'x'"
    std::string origin;
  };
  /// One symbol, in terms of a tensor and of the symbols before it.
  struct Step {
    const Var* symbol;
    Expr value;
    std::string origin;
  };

  const Function& function() const { return frame_.function; }
  static const Var* variableOf(const Param& param) { return param.buffer ? param.buffer->data : param.var; }
  static std::string view(size_t i) { return concat("tf_views[", i, ']'); }
  std::string_view nameOf(size_t i) const {
    return arguments_[i].buffer ? arguments_[i].buffer->name : arguments_[i].var->name;
  }
  std::string subject(size_t i) const { return quoted(concat(function().name, ": '", nameOf(i), '\'')); }

  template <class... Args>
  void check(std::string_view helper, const Args&... args) {
    out_.line("if (", callTo(helper, args...), ") return -1;");
  }

  /// Extents come first, since a stride that is never taken may be anything.
  std::vector<Equation> equations() const {
    std::vector<Equation> extents, others;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const Buffer* buffer = arguments_[i].buffer;
      if (!buffer) continue;
      for (size_t axis = 0; axis < buffer->rank(); ++axis) {
        const std::string origin = concat("axis ", axis, " of '", buffer->name, '\'');
        extents.push_back({buffer->shape[axis], concat(view(i), ".tensor->shape[", axis, ']'), origin});
        if (isContiguous(buffer)) continue;
        others.push_back({buffer->strides[axis], concat("tf_ffi_step(&", view(i), ", ", axis, ')'), origin});
      }
      if (!buffer->elemOffset) continue;
      others.push_back({buffer->elemOffset,
                        concat("(int64_t)(", view(i), ".tensor->byte_offset * 8 / ", buffer->dtype.totalBits(), ')'),
                        concat("the offset of '", buffer->name, '\'')});
    }
    extents.insert(extents.end(), others.begin(), others.end());
    return extents;
  }

  /// The symbol that the equation gives, if it is linear in that one and has no other that is unknown.
  std::optional<Step> solve(const Equation& equation, Vars unknown) {
    const auto found = std::ranges::find_if(unknown, [&](const Var* var) { return mentions(equation.declared, var); });
    if (found == unknown.end()) return std::nullopt;
    Analyzer& analyzer = frame_.analyzer;
    const Linear declared = analyzer.linear(equation.declared);
    const int64_t coefficient = declared.coefficientOf(*found);
    const Linear rest = declared - analyzer.linear(*found) * coefficient;
    if (coefficient == 0 || analyzer.dependsOn(rest, unknown)) return std::nullopt;
    const Var* actual = frame_.build.var("actual", kInt64);
    frame_.defineAtFileScope(actual, equation.actual);
    const Expr multiple = analyzer.expr((analyzer.linear(actual) - rest) * (coefficient < 0 ? -1 : 1), kInt64);
    return Step{*found, frame_.build.floorDiv(multiple, std::abs(coefficient)), equation.origin};
  }

  /// A symbol that no tensor gives becomes a further argument.
  std::vector<Step> solveSymbols() {
    arguments_.assign(function().params.begin(), function().params.end());
    const std::vector<Equation> given = equations();
    std::vector<const Var*> unknown(function().symbols.begin(), function().symbols.end());
    std::vector<Step> steps;
    while (!unknown.empty()) {
      std::optional<Step> step;
      for (size_t i = 0; i < given.size() && !step; ++i) step = solve(given[i], unknown);
      step ? steps.push_back(*step) : arguments_.push_back({unknown.front()});
      std::erase(unknown, step ? step->symbol : arguments_.back().var);
    }
    return steps;
  }

  void checkCount() {
    std::vector<std::string> names;
    for (size_t i = 0; i < arguments_.size(); ++i) names.emplace_back(nameOf(i));
    out_.line("(void)tf_self, (void)tf_args, (void)tf_result;");
    out_.open("if (tf_count != ", names.size(), ')');
    out_.line(R"(return tf_ffi_raise("TypeError", "%s takes )", names.size(), " argument", names.size() == 1 ? "" : "s",
              ", but got %d\", ", quoted(concat(function().name, '(', joined(names), ')')), ", (int)tf_count);");
    out_.close();
  }

  void takeView(size_t i) {
    const Buffer* buffer = arguments_[i].buffer;
    const std::string place = concat('&', view(i));
    check(buffer ? "tf_ffi_take" : "tf_ffi_pointer", place, subject(i), concat("&tf_args[", i, ']'), "&tf_device");
    if (const DType type = buffer ? buffer->dtype : arguments_[i].var->pointee; !type.isVoid()) {
      check(concat(buffer ? "" : view(i) + ".tensor && ", "tf_ffi_type"), place, quoted(concat(type)), typeCodeOf(type),
            type.bits, type.lanes);
    }
    if (buffer) check("tf_ffi_rank", place, buffer->rank());
  }

  /// "least, most"
  std::string rangeOf(const Var* var) {
    return concat(expr_.integer(var->isSize ? 0 : var->type.minValue(), kInt64), ", ",
                  expr_.integer(var->type.maxValue(), kInt64));
  }

  void define(const Var* var, Code value) {
    const std::string type = frame_.typeOf(var);
    out_.line("const ", type, ' ', frame_.define(var), " = ", castTo(type, std::move(value)), ';');
  }

  void takeScalar(size_t i) {
    const Var* var = arguments_[i].var;
    const std::string value = concat("tf_args[", i, ']');
    if (var->type.isFloat()) {
      check("tf_ffi_number", subject(i), '&' + value);
      return define(var, expr_.rounded(callTo("tf_ffi_double", '&' + value), var->type, kFloat64));
    }
    check("tf_ffi_integer", subject(i), '&' + value, rangeOf(var));
    define(var, {value + ".v_int64"});
  }

  void defineSymbol(const Step& step) {
    const Code value = expr_.index(step.value);
    if (step.symbol->type != kInt64 || step.symbol->isSize) {
      check("tf_ffi_range", quoted(concat(function().name, ": ", step.symbol->name, ", from ", step.origin, ',')),
            value, rangeOf(step.symbol));
    }
    define(step.symbol, value);
  }

  /// In 64 bits, since a wrong argument must not overflow its check.
  Code wide(Expr e) {
    if (e->effect != Effect::Pure) fail(e->loc, "--abi tvm-ffi cannot check a size that depends on memory");
    return expr_.index(frame_.analyzer.expr(frame_.analyzer.linear(e), kInt64));
  }

  void checkGeometry(size_t i) {
    const Buffer& buffer = *arguments_[i].buffer;
    const auto checkEach = [&](std::string_view helper, Exprs declared) {
      for (size_t axis = 0; axis < declared.size(); ++axis) {
        const std::string formula = declared[axis]->as<IntImm>() ? "" : concat(" (", expr_.index(declared[axis]), ')');
        check(helper, '&' + view(i), axis, wide(declared[axis]), quoted(formula));
      }
    };
    checkEach("tf_ffi_extent", buffer.shape);
    isContiguous(&buffer) ? check("tf_ffi_contiguous", '&' + view(i)) : checkEach("tf_ffi_stride", buffer.strides);
    if (!buffer.layout) return;
    Analyzer& analyzer = frame_.analyzer;
    const Linear start = buffer.elemOffset ? analyzer.linear(buffer.elemOffset) : 0;
    Linear length = 1;
    for (const Expr extent : buffer.shape) length = analyzer.multiply(length, analyzer.linear(extent));
    const AddressRange span = Layout(analyzer, frame_.build, buffer).span();
    if (!analyzer.provesLessEqual(start, span.begin) || !analyzer.provesLessEqual(span.end, start + length)) {
      fail(buffer.loc, "the layout of '", buffer.name, "' may reach outside a tensor of its shape, so --abi tvm-ffi ",
           "cannot pass it; give it strides instead");
    }
  }

  /// Strided views may interleave, so only the function can say what it needs of those.
  void checkOverlaps() {
    const auto isWritten = [&](size_t i) { return !frame_.isConst(variableOf(arguments_[i])); };
    for (size_t i = 0; i < arguments_.size(); ++i) {
      for (size_t j = 0; j < arguments_.size() && isContiguous(arguments_[i].buffer) && isWritten(i); ++j) {
        if (!isContiguous(arguments_[j].buffer) || (isWritten(j) && j >= i)) continue;
        check("tf_ffi_apart", '&' + view(i), '&' + view(j), quoted(nameOf(j)));
      }
    }
  }

  void definePointer(size_t i) {
    const Buffer* buffer = arguments_[i].buffer;
    const Var* var = variableOf(arguments_[i]);
    if (buffer && buffer->elemOffset && !isLiteral(buffer->elemOffset, 0)) {
      check("tf_ffi_rewind", '&' + view(i), wide(buffer->elemOffset), std::max(buffer->offsetFactor, 1),
            buffer->dtype.totalBits());
    }
    if (const int alignment = frame_.alignmentOf(var); alignment > 1) check("tf_ffi_aligned", '&' + view(i), alignment);
    const std::string type = frame_.typeOf(var);
    out_.line(type, " const ", frame_.define(var, nameOf(i)), " = (", type, ')', view(i), ".address;");
    if (var != arguments_[i].var) frame_.alias(arguments_[i].var, var);
  }

  /// The plain entry point tests these too, but cannot say which has failed.
  void checkPreconditions() {
    for (const Stmt s : function().body) {
      if (s->as<Declare>()) continue;
      const auto* assertion = s->as<Assert>();
      if (!assertion || assertion->condition->effect != Effect::Pure) return;
      const Code broken = prefix("!", expr_.print(assertion->condition));
      const std::string text = assertion->text();
      out_.line("if (", broken, R"() return tf_ffi_raise("ValueError", "%s", )",
                quoted(concat(function().name, ": ", text.empty() ? describe(assertion->condition) : text)), ");");
    }
  }

  void call(std::string_view symbol) {
    std::vector<std::string> values;
    for (const Param& param : function().params) values.push_back(frame_.use(variableOf(param)));
    for (const Var* var : function().symbols) values.push_back(frame_.use(var));
    const DType type = function().returnType;
    if (!type.isVoid()) {
      out_.line(frame_.type(type), unit_.isCuda() ? " tf_value{};" : " tf_value = 0;");
      values.emplace_back("&tf_value");
    }
    if (unit_.isCuda()) {
      out_.line("const tf_ffi_guard tf_guard(tf_device.device_id);");
      values.emplace_back("tf_guard.stream()");
    }
    out_.line("const int tf_status = ", unit_.isCuda() ? "tf_guard.status ? (int)tf_guard.status : " : "", symbol, '(',
              joined(values), ");");
    out_.line("if (tf_status) return ", unit_.isCuda() ? "tf_ffi_cuda_error(" : "tf_ffi_failure(",
              quoted(function().name), ", tf_status);");
    if (!type.isVoid()) giveResult(type);
    out_.line("return 0;");
  }

  void giveResult(DType type) {
    if (!type.isScalar()) fail(function().loc, "--abi tvm-ffi cannot return a vector; store it in a buffer");
    const Var* value = frame_.build.var("value", type);
    frame_.defineAtFileScope(value, "tf_value");
    if (type == kUInt64) {
      out_.line(R"(if (tf_value > INT64_MAX) return tf_ffi_raise("ValueError", "%s: the result is beyond int64", )",
                quoted(function().name), ");");
    }
    out_.line("tf_result->type_index = kTVMFFI",
              type.isFloat()    ? "Float"
              : type.isHandle() ? "OpaquePtr"
              : type.isBool()   ? "Bool"
                                : "Int",
              ';');
    out_.line("tf_result->zero_padding = 0;");
    out_.line("tf_result->v_",
              type.isFloat()    ? "float64"
              : type.isHandle() ? "ptr"
                                : "int64",
              " = ", expr_.widened(value), ';');
  }

  Unit& unit_;
  Frame frame_;
  Frame::Scope scope_;
  ExprPrinter expr_{frame_};
  Writer out_;
  /// The parameters, then the symbols that no tensor gives.
  std::vector<Param> arguments_;
};

}  // namespace

std::string printFfiEntryPoint(Unit& unit, const Function& function, std::string_view symbol) {
  return FfiPrinter(unit, function).print(symbol);
}

}  // namespace tirflat::codegen
