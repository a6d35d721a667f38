// Places buffers of symbolic size so that those which live together never
// overlap, whatever the symbols are.
#pragma once

#include "fusec/Graph/Ranges.h"

namespace fusec {

struct Buffer {
  Dim bytes;
  /// The first and the last step that need it.
  int64_t birth, death;
};

/// The offset of each of `buffers`, and last the bytes that they take together.
Shape placeBuffers(ArrayRef<Buffer> buffers, const Ranges &ranges);

} // namespace fusec
