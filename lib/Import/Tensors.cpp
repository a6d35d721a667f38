#include "Tensors.h"

#include "ModelFile.h"

#include "llvm/ADT/StringMap.h"

#include <fstream>

namespace fusec::importer {
namespace {

namespace fs = std::filesystem;
using onnx::TensorProto;

static_assert(std::endian::native == std::endian::little,
              "ONNX's raw data is copied as it is");

/// A few bytes of file can describe a sparse tensor of any size.
constexpr int64_t MaxSparseBytes = int64_t(2) << 30;

RankedTensorType storedType(ArrayRef<int64_t> dims, Type element) {
  checkSize(Shape(dims), element);
  return RankedTensorType::get(dims, element);
}

template <typename T>
ArrayRef<T> arrayOf(const google::protobuf::RepeatedField<T> &field) {
  return {field.data(), size_t(field.size())};
}

int64_t bytesOf(RankedTensorType type) {
  return type.getNumElements() * byteWidth(type.getElementType());
}

void expectBytes(RankedTensorType type, int64_t length) {
  if (length != bytesOf(type))
    fail("the length of its data is {} bytes, but {} {} takes {}", length,
         type.getElementType(), type.getShape(), bytesOf(type));
}

/// Types narrower than `T`, float16 too, are in the low bytes of each value.
template <typename T>
HostTensor fromValues(RankedTensorType type, ArrayRef<T> values) {
  if (int64_t(values.size()) != type.getNumElements())
    fail("its data has {} values, but the size of {} is {}", values.size(),
         type.getShape(), type.getNumElements());
  HostTensor tensor(type.getShape(), type.getElementType());
  int64_t width = byteWidth(tensor.element());
  for (auto [index, value] : llvm::enumerate(values))
    std::memcpy(&tensor.bytes()[index * width], &value, width);
  return tensor;
}

HostTensor readInline(const TensorProto &proto, RankedTensorType type) {
  if (!proto.raw_data().empty()) {
    expectBytes(type, int64_t(proto.raw_data().size()));
    HostTensor tensor(type.getShape(), type.getElementType());
    llvm::copy(proto.raw_data(), tensor.bytes().begin());
    return tensor;
  }
  switch (proto.data_type()) {
  case TensorProto::FLOAT:
    return fromValues(type, arrayOf(proto.float_data()));
  case TensorProto::DOUBLE:
    return fromValues(type, arrayOf(proto.double_data()));
  case TensorProto::INT64:
    return fromValues(type, arrayOf(proto.int64_data()));
  case TensorProto::UINT32:
  case TensorProto::UINT64:
    return fromValues(type, arrayOf(proto.uint64_data()));
  default:
    return fromValues(type, arrayOf(proto.int32_data()));
  }
}

bool isInside(const fs::path &file, const fs::path &folder) {
  return !folder.empty() &&
         std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// Takes one from `budget` for each atom, and stops when it runs out.
bool fitsBudget(Dim dim, int64_t &budget) {
  for (const Term &term : dim.terms())
    for (const Atom *atom : term.factors) {
      --budget;
      for (Dim operand : atom->operands())
        if (budget < 0 || !fitsBudget(operand, budget))
          return false;
    }
  return true;
}

} // namespace

bool isTractable(ArrayRef<Dim> dims, int64_t mostAtoms) {
  return llvm::all_of(dims, [&](Dim dim) {
    int64_t budget = mostAtoms;
    return fitsBudget(dim, budget);
  });
}

Type elementType(MLIRContext *context, int64_t code) {
  if (code <= 0 || code > TensorProto::DataType_MAX)
    fail("{} is not one of ONNX's element types", code);
  // The ABI numbers its types as ONNX does.
  Type element = code <= FUSEC_BFLOAT16
                     ? fusec::elementType(context, FusecType(code))
                     : nullptr;
  if (!element)
    fail("the element type {} is not supported",
         StringRef(TensorProto::DataType_Name(TensorProto::DataType(code)))
             .lower());
  return element;
}

void checkSize(ArrayRef<Dim> shape, Type element) {
  if (int64_t(shape.size()) > MaxRank)
    fail("a tensor has {} axes, and the limit is {}", shape.size(), MaxRank);
  if (!isTractable(shape))
    fail("the formula for an extent is too long\n"
         "  help: fix the sizes that it depends on with --dim or --shape");
  // Empty and symbolic axes count as 1, so that no stride overflows either.
  Dim bytes = byteWidth(element);
  for (Dim extent : shape) {
    if (provablyAtMost(extent, -1))
      fail("the shape {} has a negative extent", shape);
    if (extent.isConstant())
      bytes = bytes * max(extent, 1);
  }
  if (bytes.constant() > MaxTensorBytes)
    fail("{} {} is too large: the limit for one tensor is {} GiB", element,
         shape, MaxTensorBytes >> 30);
}

TensorReader::TensorReader(MLIRContext *context, StringRef modelPath)
    : context(context) {
  std::error_code error;
  fs::path model = fs::absolute(modelPath.str(), error);
  folder = fs::canonical(model.parent_path(), error);
  linkedFolder = fs::canonical(model, error).parent_path();
}

HostTensor TensorReader::read(TensorProto &proto) {
  HostTensor &tensor = decoded[&proto];
  if (!tensor) {
    tensor = decode(proto);
    TensorProto().Swap(&proto);
  }
  return tensor;
}

HostTensor TensorReader::read(onnx::SparseTensorProto &proto) {
  HostTensor values = read(*proto.mutable_values());
  RankedTensorType type = storedType(arrayOf(proto.dims()), values.element());
  if (bytesOf(type) > MaxSparseBytes)
    fail("{} is too large: the limit for a sparse tensor is {} GiB",
         type.getShape(), MaxSparseBytes >> 30);
  HostTensor dense(type.getShape(), values.element());
  llvm::fill(dense.bytes(), 0);
  if (values.size() == 0)
    return dense;

  // Each value has one row-major position, or one coordinate per axis.
  HostTensor indices = read(*proto.mutable_indices());
  SmallVector<int64_t> extents(dense.shape());
  if (indices.shape().size() == 1)
    extents = {dense.size()};
  if (!indices.element().isInteger(64) ||
      indices.size() != values.size() * int64_t(extents.size()))
    fail("its {} values can't have {} indices of shape {}", values.size(),
         indices.element(), indices.shape());
  std::vector<int64_t> coordinates = indices.values<int64_t>();
  auto next = coordinates.begin();
  int64_t width = byteWidth(values.element());
  for (int64_t index = 0; index < values.size(); ++index) {
    int64_t position = 0;
    for (int64_t extent : extents) {
      if (*next < 0 || *next >= extent)
        fail("its index {} is outside {}", *next, dense.shape());
      position = position * extent + *next++;
    }
    llvm::copy(values.bytes().slice(index * width, width),
               &dense.bytes()[position * width]);
  }
  return dense;
}

HostTensor TensorReader::decode(const TensorProto &proto) {
  RankedTensorType type = storedType(arrayOf(proto.dims()),
                                     elementType(context, proto.data_type()));
  if (proto.has_segment())
    fail("tensors that are stored in segments are not supported");
  HostTensor tensor = proto.data_location() == TensorProto::EXTERNAL
                          ? readExternal(proto, type)
                          : readInline(proto, type);
  if (tensor.element().isInteger(1))
    for (char &byte : tensor.bytes())
      byte = char(byte != 0);
  return tensor;
}

/// A model must not be able to put any file of its user's into an artifact.
fs::path TensorReader::resolve(const fs::path &location) const {
  if (location.is_absolute())
    fail("the path must be relative to the model's folder, not absolute");
  std::error_code error;
  fs::path file = fs::weakly_canonical(folder / location, error);
  if (!error && !isInside(file, folder) && !isInside(file, linkedFolder))
    fail("the path leads outside the model's folder\n"
         "  help: copy the file next to the model");
  if (error || !fs::is_regular_file(file, error))
    fail("there is no such file\n  help: it belongs next to the model");
  return file;
}

HostTensor TensorReader::readExternal(const TensorProto &proto,
                                      RankedTensorType type) {
  llvm::StringMap<std::string> entries;
  for (const onnx::StringStringEntryProto &entry : proto.external_data())
    entries[entry.key()] = entry.value();
  auto number = [&](StringRef key, int64_t value) {
    if (entries.contains(key) &&
        (StringRef(entries[key]).getAsInteger(10, value) || value < 0))
      fail("the {} {} is not a number of bytes", key, quote(entries[key]));
    return value;
  };

  return about("external data " + quote(entries["location"]), [&] {
    std::ifstream file(resolve(entries["location"]), std::ios::binary);
    if (!file)
      fail("can't open the file: {}", std::generic_category().message(errno));
    files.insert(folder / entries["location"]);
    char start[32] = {};
    file.read(start, sizeof start);
    refuseLfsPointer(StringRef(start, sizeof start));
    file.clear();

    int64_t offset = number("offset", 0), length = bytesOf(type);
    expectBytes(type, number("length", length));
    int64_t size = file.seekg(0, std::ios::end).tellg();
    if (offset > size - length)
      fail("the file is too short: it has {} bytes, and the tensor takes {} "
           "from offset {}\n  help: download or copy it again",
           size, length, offset);
    HostTensor tensor(type.getShape(), type.getElementType());
    if (!file.seekg(offset).read(tensor.bytes().data(), length))
      fail("can't read the file");
    return tensor;
  });
}

} // namespace fusec::importer
