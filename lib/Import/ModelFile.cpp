#include "ModelFile.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/LEB128.h"
#include "llvm/Support/MemoryBuffer.h"

namespace fusec::importer {
namespace {

/// Protobuf stops at 100 nested messages, and a subgraph takes three.
constexpr size_t MaxSubgraphDepth = 30;

/// Calls `visit(number, payload)` for a message's length-delimited fields.
/// False if the last field runs past the end.
bool scanFields(StringRef bytes,
                function_ref<void(uint64_t, StringRef)> visit) {
  const uint8_t *at = bytes.bytes_begin(), *end = bytes.bytes_end();
  const char *error = nullptr;
  auto varint = [&] { return llvm::decodeULEB128AndInc(at, end, &error); };
  while (at < end && !error) {
    uint64_t tag = varint(), wireType = tag & 7;
    if (wireType != 0 && wireType != 2)
      return true; // ONNX has no others where this looks.
    uint64_t length = varint();
    if (wireType == 0)
      continue;
    if (length > uint64_t(end - at))
      return false;
    visit(tag >> 3, StringRef(reinterpret_cast<const char *>(at), length));
    at += length;
  }
  return !error;
}

/// Follows model.graph, then graph.node, node.attribute and attribute.g.
void refuseDeepNesting(StringRef bytes, size_t depth = 0) {
  constexpr uint64_t Cycle[] = {onnx::AttributeProto::kGFieldNumber,
                                onnx::GraphProto::kNodeFieldNumber,
                                onnx::NodeProto::kAttributeFieldNumber};
  if (depth > 3 * MaxSubgraphDepth + 3)
    fail("subgraphs are nested more than {} deep", MaxSubgraphDepth);
  uint64_t next =
      depth ? Cycle[depth % 3] : uint64_t(onnx::ModelProto::kGraphFieldNumber);
  scanFields(bytes, [&](uint64_t number, StringRef payload) {
    if (number == next)
      refuseDeepNesting(payload, depth + 1);
  });
}

/// A kind of file that people pass by mistake.
struct Format {
  size_t offset;
  StringLiteral mark, name, help;
};

constexpr StringLiteral FromTorch = "convert it with torch.onnx.export",
                        FromTensorFlow = "convert it with tf2onnx",
                        Unpack = "unpack it first";
constexpr Format Formats[] = {
    {0, "PK\3\4", "a zip archive, such as a PyTorch checkpoint",
     "unpack it, or convert it with torch.onnx.export"},
    {0, "\x80\2", "a pickle, such as a PyTorch checkpoint", FromTorch},
    {0, "\x80\3", "a pickle, such as a PyTorch checkpoint", FromTorch},
    {0, "\x80\4", "a pickle, such as a PyTorch checkpoint", FromTorch},
    {0, "\x80\5", "a pickle, such as a PyTorch checkpoint", FromTorch},
    {8, "{\"", "a safetensors file, which holds only weights",
     "load them into their model, and export that"},
    {0, "GGUF", "a GGUF file", "export the original model instead"},
    {4, "TFL3", "a TFLite model", FromTensorFlow},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", FromTensorFlow},
    {4, "ORTM", "a model in ONNX Runtime's own format",
     "use the .onnx file that it was made from"},
    {0, "\x1f\x8b", "a gzip archive", Unpack},
    {257, "ustar", "a tar archive", Unpack},
    {0, "\x93NUMPY", "a NumPy array", "give the model's file first"},
    {0, "\177ELF", "a program or a library",
     "run a compiled model with fusec-run"},
};

/// Only for bytes that are no model, since a model may hold any of the marks.
void refuseOtherFormats(StringRef bytes) {
  refuseLfsPointer(bytes);
  StringRef text = bytes.take_front(1024);
  text.consume_front("\xef\xbb\xbf");
  text = text.ltrim();
  if (text.starts_with("<") && text.contains_insensitive("html"))
    fail("this is a web page (HTML), not an ONNX model\n"
         "  help: download the file itself, through its 'raw' link");
  if (llvm::all_of(text,
                   [](char c) { return llvm::isPrint(c) || llvm::isSpace(c); }))
    fail("this is text, not an ONNX model\n  note: it starts with {}",
         quote(text.split('\n').first.rtrim()));
  for (const Format &format : Formats)
    if (bytes.substr(format.offset).starts_with(format.mark))
      fail("this is {}, not an ONNX model\n  help: {}", format.name,
           format.help);
}

} // namespace

void refuseLfsPointer(StringRef start) {
  if (start.starts_with("version https://git-lfs"))
    fail("this is a Git LFS pointer, not the file that it stands for\n"
         "  help: run 'git lfs pull'");
}

onnx::ModelProto readModel(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file)
    fail("can't read the file: {}", file.getError().message());
  StringRef bytes = (*file)->getBuffer();
  if (bytes.empty())
    fail("the file is empty");

  onnx::ModelProto model;
  bool parses = bytes.size() <= INT_MAX &&
                model.ParseFromArray(bytes.data(), int(bytes.size()));
  if (parses && model.has_graph())
    return model;
  refuseOtherFormats(bytes);
  if (parses)
    fail("the file holds no graph: it is not an ONNX model, or is truncated");
  if (bytes.size() > INT_MAX)
    fail("the file is larger than ONNX's limit of 2 GiB\n"
         "  help: save the model with external data");
  refuseDeepNesting(bytes);
  // Writers put ir_version, field 1, first.
  if (bytes[0] == '\x08' && !scanFields(bytes, [](uint64_t, StringRef) {}))
    fail("the file is truncated: it ends within a field, after {} bytes\n"
         "  help: download or copy it again",
         bytes.size());
  // Some downloaders reserve the whole file at the start.
  if (bytes.take_back(64).find_first_not_of('\0') == StringRef::npos)
    fail("the file is truncated or damaged: it ends in zeros\n"
         "  help: download or copy it again");
  fail("this is not an ONNX model, or it is damaged");
}

} // namespace fusec::importer
