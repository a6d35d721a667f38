// Any bytes are refused with a reason, or give an array that survives being
// written and read again.
#include "Npy.h"
#include "Scratch.h"

using namespace fusec;
using fuzz::expect;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const fuzz::Scratch scratch;
  std::string error;
  auto array = readNpy(scratch.write("in.npy", {data, size}), error);
  expect(array.has_value() == error.empty(), "a refusal has a reason");
  if (!array)
    return 0;
  std::string path = scratch.write("out.npy", {});
  expect(writeNpy(path, array->type, array->shape, array->data.data(), error),
         "what was read can be written");
  auto again = readNpy(path, error);
  expect(again && again->type == array->type && again->shape == array->shape &&
             again->data == array->data,
         "what was written reads back the same");
  return 0;
}
