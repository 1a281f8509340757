// NumPy's .npy format: a magic string, a version, a Python dict that describes the array, and the elements.

#include <algorithm>
#include <charconv>
#include <optional>

#include "tirflat/interp/array.h"
#include "tirflat/support/diagnostic.h"

namespace tirflat {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;
/// NumPy's own limit.
constexpr size_t kMaxRank = 64;

struct Header {
  DType dtype;
  bool bigEndian = false;
  std::optional<bool> fortranOrder;
  std::optional<std::vector<int64_t>> shape;
};

class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    expect("{");
    while (!accept("}")) {
      entry();
      if (!at("}")) expect(",");
    }
    if (header_.dtype.isVoid() || !header_.fortranOrder || !header_.shape) {
      fail({}, "the header lacks one of 'descr', 'fortran_order' and 'shape'");
    }
    return header_;
  }

 private:
  void entry() {
    const std::string_view key = string();
    expect(":");
    if (key == "descr") {
      if (at("[")) fail({}, "the array has a structured type, but only bools, integers and floats can be used");
      descriptor(string());
    } else if (key == "fortran_order") {
      header_.fortranOrder = accept("True");
      if (!*header_.fortranOrder) expect("False");
    } else if (key == "shape") {
      shape(header_.shape.emplace());
    } else {
      fail({}, "the header has a key other than 'descr', 'fortran_order' and 'shape'");
    }
  }

  void descriptor(std::string_view text) {
    header_.bigEndian = text.starts_with('>');
    const std::string_view code = text.substr(text.find_first_of("<>|=") == 0 ? 1 : 0);
    const int bits = code.size() == 2 ? 8 * (code[1] - '0') : 0;
    const bool isWidth = bits == 8 || bits == 16 || bits == 32 || bits == 64;
    if (code == "b1") {
      header_.dtype = kBool;
    } else if (isWidth && (code[0] == 'i' || code[0] == 'u')) {
      header_.dtype = code[0] == 'i' ? DType::Int(bits) : DType::UInt(bits);
    } else if (isWidth && code[0] == 'f' && bits > 8) {
      header_.dtype = DType::Float(bits);
    } else {
      std::string shown(text.substr(0, 16));
      std::erase_if(shown, [](char c) { return c < ' ' || c > '~'; });
      fail({}, "the array has the type '", shown,
           "', but only bools, integers and floats of up to 64 bits can be used");
    }
  }

  void shape(std::vector<int64_t>& extents) {
    expect("(");
    while (!accept(")")) {
      int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc() || extent < 0 || extents.size() == kMaxRank) fail({}, "the header's shape is malformed");
      rest_.remove_prefix(end - rest_.data());
      extents.push_back(extent);
      accept("L");  // Python 2 wrote one
      if (!at(")")) expect(",");
    }
  }

  std::string_view string() {
    const char quote = at("\"") ? '"' : '\'';
    expect({&quote, 1});
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect({&quote, 1});
    return text;
  }

  bool at(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    return rest_.starts_with(token);
  }
  bool accept(std::string_view token) {
    if (!at(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  void expect(std::string_view token) {
    if (!accept(token)) fail({}, "the header is malformed: ", token, " is missing");
  }

  std::string_view rest_;
  Header header_;
};

/// Removes the header from the front of `file`, and returns its text.
std::string_view takeHeader(std::string_view& file) {
  if (file.starts_with("PK")) fail({}, "this is an .npz archive; give one array, saved with numpy.save");
  if (!file.starts_with(kMagic)) fail({}, "this is not an .npy file; save the array with numpy.save");
  const auto take = [&](size_t count) {
    if (count > file.size()) fail({}, "the file ends inside its header");
    const std::string_view front = file.substr(0, count);
    file.remove_prefix(count);
    return front;
  };
  const int version = static_cast<uint8_t>(take(kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3)
    fail({}, "the file has version ", version, " of the format, but only 1 to 3 are known");
  const std::string_view digits = take(version == 1 ? 2 : 4);
  size_t length = 0;
  for (size_t i = digits.size(); i-- > 0;) length = length << 8 | static_cast<uint8_t>(digits[i]);
  return take(length);
}

/// Rearranges elements whose first index varies fastest.
std::string fromFortranOrder(const Array& array) {
  const size_t width = array.dtype.bits / 8;
  std::string bytes(array.bytes.size(), '\0');
  for (size_t source = 0; source < array.size(); ++source) {
    size_t target = 0;
    size_t rest = source;
    for (int64_t extent : array.shape) {
      target = target * extent + rest % extent;
      rest /= extent;
    }
    std::copy_n(&array.bytes[source * width], width, &bytes[target * width]);
  }
  return bytes;
}

}  // namespace

Array readNpy(std::string_view file) {
  const Header header = HeaderParser(takeHeader(file)).parse();
  Array array{header.dtype, *header.shape, {}, {}};
  const int64_t width = header.dtype.bits / 8;
  int64_t bytes = width;
  for (int64_t extent : array.shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) fail({}, "the shape ", array.shapeText(), " is too large");
  }
  if (static_cast<size_t>(bytes) > file.size()) {
    fail({}, "the file is cut short: the shape ", array.shapeText(), " needs ", bytes, " bytes, but there are ",
         file.size());
  }
  array.bytes = file.substr(0, bytes);
  for (auto element = array.bytes.begin(); header.bigEndian && element != array.bytes.end(); element += width) {
    std::reverse(element, element + width);
  }
  if (*header.fortranOrder) array.bytes = fromFortranOrder(array);
  return array;
}

std::string writeNpy(const Array& array) {
  const DType type = array.dtype;
  const char kind = type.isBool() ? 'b' : type.isFloat() ? 'f' : type.isSigned() ? 'i' : 'u';
  std::string header = concat("{'descr': '", type.bits == 8 ? '|' : '<', kind, type.bits / 8,
                              "', 'fortran_order': False, 'shape': ", array.shapeText(), ", }");
  const bool isShort = header.size() + kHeaderAlignment <= UINT16_MAX;
  std::string file = concat(kMagic, isShort ? '\1' : '\2', '\0');
  const size_t lengthBytes = isShort ? 2 : 4;
  header.append(kHeaderAlignment - 1 - (file.size() + lengthBytes + header.size()) % kHeaderAlignment, ' ');
  header += '\n';
  for (size_t i = 0; i < lengthBytes; ++i) file += static_cast<char>(header.size() >> 8 * i);
  append(file, header, array.bytes);
  return file;
}

}  // namespace tirflat
