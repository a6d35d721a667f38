// A tensor from outside the compiler. This header needs no LLVM.
#pragma once

#include "fusec/abi.h"

#include <cstddef>
#include <vector>

namespace fusec {

/// Dense and row-major, in this machine's byte order.
struct HostArray {
  FusecType type = FUSEC_FLOAT32;
  std::vector<int64_t> shape;
  std::vector<std::byte> data;
};

} // namespace fusec
