#include "codegen/names.h"

#include <algorithm>
#include <functional>

#include "tirflat/support/text.h"

namespace tirflat::codegen {
namespace {

// Words between spaces.
constexpr std::string_view kKeywords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield"
    " compl concept const const_cast consteval constexpr constinit continue decltype default delete do double"
    " dynamic_cast else enum explicit export extern false float for friend goto if inline int long main mutable"
    " namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast"
    " requires restrict return short signed sizeof static static_assert static_cast struct switch template this"
    " thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void"
    " volatile while xor xor_eq"
    " blockDim blockIdx dim3 double2 errno float2 float4 gridDim half half2 i386 int2 int4 linux longlong2"
    " math_errhandling nv_bfloat16 nv_bfloat162 nvcuda std stderr stdin stdout threadIdx uint2 uint4 ulonglong2 unix"
    " warpSize wmma L_ctermid L_cuserid L_tmpnam P_tmpdir ";

// Each also has a form that ends in `f`.
constexpr std::string_view kMathFunctions =
    " acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 expm1 fabs fdim floor"
    " fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround modf nan"
    " nearbyint nextafter pow remainder remquo rint round rsqrt scalbn sin sinh sqrt tan tanh tgamma trunc ";

constexpr std::string_view kOtherFunctions =
    " abort abs atomicAdd atomicAnd atomicCAS atomicExch atomicMax atomicMin atomicOr atomicSub atomicXor calloc exit"
    " free isfinite isinf isnan labs llabs malloc max memcmp memcpy memmove memset min printf puts rand strlen ";

template <const std::string_view& Words>
bool lists(std::string_view name) {
  static const std::vector<std::string_view> words = splitAt(Words, ' ');
  static const std::unordered_set<std::string_view> set(words.begin(), words.end());
  static const size_t longest = std::ranges::max(words, {}, &std::string_view::size).size();
  return name.size() > 1 && name.size() <= longest && set.contains(name);
}

bool isUpper(char c) { return c >= 'A' && c <= 'Z'; }
bool isLower(char c) { return c >= 'a' && c <= 'z'; }
bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isWordCharacter(char c) { return isUpper(c) || isLower(c) || isDigit(c) || c == '_'; }

/// System headers define hundreds of macros, and each system others, so they are known by their looks.
bool looksLikeMacro(std::string_view name) {
  if (name.starts_with("M_") && name.size() > 2 && !isLower(name[2])) return true;
  if (name.starts_with("NV_")) return true;
  return std::ranges::none_of(name, isLower) && std::ranges::count_if(name, isUpper) >= 3;
}

bool isReserved(std::string_view name) {
  return isKeyword(name) || isLibraryFunction(name) || looksLikeMacro(name) || name.starts_with("cuda") ||
         name.starts_with("make_") || name.starts_with("kDL") || name.starts_with("kTVM");
}

/// No header defines a name that ends in an underscore, unless it also starts with one.
std::string safeName(std::string_view wanted) {
  std::string name = toIdentifier(wanted);
  name.erase(std::unique(name.begin(), name.end(), [](char a, char b) { return a == '_' && b == '_'; }), name.end());
  if (name.starts_with('_')) name.erase(0, 1);
  if (name.empty() || isDigit(name[0]) || name.starts_with("tf_")) name = concat("v", name);
  if (name.back() != '_' && isReserved(name)) name += '_';
  return name;
}

}  // namespace

bool isIdentifier(std::string_view name) {
  return !name.empty() && !isDigit(name[0]) && std::ranges::all_of(name, isWordCharacter);
}

std::string toIdentifier(std::string_view name) {
  std::string identifier(name);
  std::ranges::replace_if(identifier, std::not_fn(isWordCharacter), '_');
  return identifier;
}

bool isKeyword(std::string_view name) {
  const bool isStandardType = name.ends_with("_t") && (name.find("int") <= 1 || name.starts_with("char") ||
                                                       name == "size_t" || name == "wchar_t");
  return isStandardType || lists<kKeywords>(name);
}

bool isLibraryFunction(std::string_view name) {
  return lists<kMathFunctions>(name) || lists<kOtherFunctions>(name) ||
         (name.ends_with('f') && lists<kMathFunctions>(name.substr(0, name.size() - 1)));
}

Names::Local Names::take(std::string_view wanted) {
  const std::string stem = safeName(wanted);
  if (claim(stem)) return {stem, nullptr, 0};
  int& suffix = suffixes_[stem];
  Local local{stem, &suffix, suffix};
  while (!claim(local.name)) local.name = concat(stem, stem.back() == '_' ? "" : "_", ++suffix);
  return local;
}

void Names::closeScope() {
  for (; locals_.size() > scopes_.back(); locals_.pop_back()) {
    taken_.erase(locals_.back().name);
    if (locals_.back().suffix) *locals_.back().suffix = locals_.back().earlierSuffix;
  }
  scopes_.pop_back();
}

}  // namespace tirflat::codegen
