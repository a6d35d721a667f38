#include "Npy.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string_view>

// A file is the magic, a version (major, minor), the header's length (2 bytes
// in version 1, else 4), the header (a Python dict literal), and the elements.

static_assert(std::endian::native == std::endian::little);

namespace fusec {
namespace {

constexpr std::string_view Magic = "\x93NUMPY";

constexpr size_t MaxRank = 64;

struct ElementType {
  FusecType type;
  std::string_view code; // NumPy's kind, then the size in bytes.

  size_t size() const { return code[1] - '0'; }
};

constexpr ElementType ElementTypes[] = {
    {FUSEC_FLOAT16, "f2"},  {FUSEC_FLOAT32, "f4"}, {FUSEC_FLOAT64, "f8"},
    {FUSEC_BFLOAT16, "V2"}, {FUSEC_BOOL, "b1"},    {FUSEC_INT8, "i1"},
    {FUSEC_INT16, "i2"},    {FUSEC_INT32, "i4"},   {FUSEC_INT64, "i8"},
    {FUSEC_UINT8, "u1"},    {FUSEC_UINT16, "u2"},  {FUSEC_UINT32, "u4"},
    {FUSEC_UINT64, "u8"}};

struct Header {
  const ElementType *element = nullptr;
  bool bigEndian = false;
  bool fortranOrder = false;
  std::vector<int64_t> shape;
};

struct FileCloser {
  void operator()(std::FILE *file) const { std::fclose(file); }
};
using FilePointer = std::unique_ptr<std::FILE, FileCloser>;

/// Parses {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
public:
  explicit HeaderParser(std::string_view text) : rest(text) {}

  Header parse() {
    Header result;
    bool hasOrder = false, hasShape = false;
    expect("{");
    list("}", [&] {
      std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        elementType(result);
      } else if (key == "fortran_order") {
        hasOrder = true;
        result.fortranOrder = accept("True");
        require(result.fortranOrder || accept("False"));
      } else {
        require(key == "shape" && !hasShape);
        hasShape = true;
        expect("(");
        list(")", [&] { result.shape.push_back(extent()); });
      }
    });
    require(result.element && hasOrder && hasShape);
    if (result.shape.size() > MaxRank)
      throw std::runtime_error("the array has more axes than NumPy allows");
    return result;
  }

private:
  static void require(bool condition) {
    if (!condition)
      throw std::runtime_error("the .npy header is malformed");
  }

  void skipSpace() {
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\n"), rest.size()));
  }

  bool accept(std::string_view token) {
    skipSpace();
    if (!rest.starts_with(token))
      return false;
    rest.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) { require(accept(token)); }

  template <typename Parse> void list(std::string_view close, Parse item) {
    while (!accept(close)) {
      item();
      if (!accept(","))
        return expect(close);
    }
  }

  std::string_view quoted() {
    bool single = accept("'");
    require(single || accept("\""));
    size_t end = rest.find(single ? '\'' : '"');
    require(end != std::string_view::npos);
    std::string_view text = rest.substr(0, end);
    rest.remove_prefix(end + 1);
    return text;
  }

  int64_t extent() {
    skipSpace();
    int64_t value = 0;
    auto [end, code] =
        std::from_chars(rest.data(), rest.data() + rest.size(), value);
    require(code == std::errc() && value >= 0);
    rest.remove_prefix(end - rest.data());
    accept("L"); // Python 2 wrote this suffix.
    return value;
  }

  void elementType(Header &result) {
    if (accept("["))
      throw std::runtime_error("structured element types are not supported");
    std::string_view name = quoted(), code = name;
    result.bigEndian = name.starts_with('>');
    if (name.find_first_of("<>|=") == 0)
      code.remove_prefix(1);
    result.element = std::ranges::find(ElementTypes, code, &ElementType::code);
    if (result.element != std::end(ElementTypes))
      return;
    require(name.size() < 32 && std::ranges::all_of(name, [](char c) {
              return c >= ' ' && c <= '~';
            }));
    throw std::runtime_error("element type '" + std::string(name) +
                             "' is not supported");
  }

  std::string_view rest;
};

/// Reads up to `count` bytes. The buffer grows as they arrive, so a damaged
/// header can't claim more memory than the file has bytes, and pipes work.
std::vector<std::byte> readUpTo(std::FILE *file, size_t count) {
  std::vector<std::byte> bytes;
  while (bytes.size() < count && !std::feof(file)) {
    size_t have = bytes.size();
    size_t more = std::min(count - have, std::max<size_t>(have, 1 << 20));
    bytes.resize(have + more);
    bytes.resize(have + std::fread(&bytes[have], 1, more, file));
    if (std::ferror(file))
      throw std::runtime_error(std::strerror(errno));
  }
  return bytes;
}

std::vector<std::byte> readExactly(std::FILE *file, size_t count,
                                   const std::string &what) {
  std::vector<std::byte> bytes = readUpTo(file, count);
  if (bytes.size() < count)
    throw std::runtime_error("the file is truncated: it has " +
                             std::to_string(bytes.size()) + " of the " +
                             std::to_string(count) + " bytes of " + what);
  return bytes;
}

std::string_view asText(const std::vector<std::byte> &bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

std::string quoteForShell(std::string_view text) {
  std::string quoted = "'";
  for (char c : text)
    quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

/// The path is an argument of the command, so Python never reads it as code.
std::string explainOnnxTensor(const std::string &path) {
  return "not a .npy file; by its name it is an ONNX tensor\n"
         "  help: to get the same name plus .npy, convert it with: "
         "python3 -c 'import sys, numpy, onnx; f = sys.argv[1]; "
         "numpy.save(f, onnx.numpy_helper.to_array(onnx.load_tensor(f)))' " +
         quoteForShell(path);
}

Header readHeader(std::FILE *file, const std::string &path) {
  std::vector<std::byte> start = readUpTo(file, Magic.size());
  if (asText(start).starts_with("PK"))
    throw std::runtime_error("not a .npy file but a zip archive, such as a "
                             ".npz; save the one array with numpy.save");
  // Protobuf has no magic, so only the name tells.
  if (asText(start) != Magic)
    throw std::runtime_error(path.ends_with(".pb") ? explainOnnxTensor(path)
                                                   : "not a .npy file");
  int version = std::to_integer<int>(readExactly(file, 2, "its version")[0]);
  if (version < 1 || version > 3)
    throw std::runtime_error("unknown .npy version " + std::to_string(version));
  auto field = readExactly(file, version == 1 ? 2 : 4, "its header's length");
  uint32_t length = 0;
  std::memcpy(&length, field.data(), field.size());
  return HeaderParser(asText(readExactly(file, length, "its header"))).parse();
}

size_t byteCount(std::span<const int64_t> shape, size_t elementSize) {
  size_t bytes = elementSize;
  for (int64_t extent : shape) {
    if (extent && bytes > SIZE_MAX / extent)
      throw std::runtime_error("the shape is too large");
    bytes *= extent;
  }
  return bytes;
}

std::vector<std::byte> toRowMajor(const std::vector<std::byte> &source,
                                  std::span<const int64_t> shape, size_t size) {
  std::vector<std::byte> result(source.size());
  for (size_t from = 0; from < source.size() / size; ++from) {
    // The same coordinates, as the digits of an index in the opposite order.
    size_t to = 0, digits = from;
    for (int64_t extent : shape) {
      to = to * extent + digits % extent;
      digits /= extent;
    }
    std::memcpy(&result[to * size], &source[from * size], size);
  }
  return result;
}

HostArray readArray(const std::string &path) {
  FilePointer file(std::fopen(path.c_str(), "rb"));
  if (!file)
    throw std::runtime_error(std::strerror(errno));
  Header head = readHeader(file.get(), path);
  size_t size = head.element->size();
  auto data = readExactly(file.get(), byteCount(head.shape, size), "its data");
  if (head.bigEndian)
    for (size_t at = 0; at < data.size(); at += size)
      std::reverse(&data[at], &data[at] + size);
  if (head.fortranOrder)
    data = toRowMajor(data, head.shape, size);
  if (head.element->type == FUSEC_BOOL)
    for (std::byte &value : data)
      value = std::min(value, std::byte{1});
  return {head.element->type, std::move(head.shape), std::move(data)};
}

std::string formatHeader(const ElementType &element,
                         std::span<const int64_t> shape) {
  std::string dict = "{'descr': '";
  dict += element.size() == 1 ? '|' : '<';
  dict += element.code;
  dict += "', 'fortran_order': False, 'shape': (";
  for (int64_t extent : shape)
    dict += std::to_string(extent) + ", ";
  dict += ")}";
  // The data starts at a multiple of 64, after a newline.
  dict.append(63 - (Magic.size() + 4 + dict.size()) % 64, ' ');
  dict += '\n';
  if (dict.size() > UINT16_MAX)
    throw std::runtime_error("the rank is too large");
  const std::string versionAndLength = {1, 0, static_cast<char>(dict.size()),
                                        static_cast<char>(dict.size() >> 8)};
  return std::string(Magic) + versionAndLength + dict;
}

void writeArray(const std::string &path, FusecType type,
                std::span<const int64_t> shape, const void *data) {
  const auto *element =
      std::ranges::find(ElementTypes, type, &ElementType::type);
  if (element == std::end(ElementTypes))
    throw std::runtime_error("the element type is not supported");
  std::string head = formatHeader(*element, shape);
  size_t bytes = byteCount(shape, element->size());
  FilePointer file(std::fopen(path.c_str(), "wb"));
  if (!file || !std::fwrite(head.data(), head.size(), 1, file.get()) ||
      (bytes && !std::fwrite(data, bytes, 1, file.get())) ||
      std::fclose(file.release()) != 0)
    throw std::runtime_error(std::strerror(errno));
}

} // namespace

std::optional<HostArray> readNpy(const std::string &path, std::string &error) {
  try {
    return readArray(path);
  } catch (const std::bad_alloc &) {
    error = path + ": out of memory";
  } catch (const std::exception &problem) {
    error = path + ": " + problem.what();
  }
  return std::nullopt;
}

bool writeNpy(const std::string &path, FusecType type,
              std::span<const int64_t> shape, const void *data,
              std::string &error) {
  try {
    writeArray(path, type, shape, data);
    return true;
  } catch (const std::exception &problem) {
    error = path + ": " + problem.what();
    return false;
  }
}

} // namespace fusec
