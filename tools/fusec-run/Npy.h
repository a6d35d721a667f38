// NumPy's .npy files. Nothing here throws.
#ifndef FUSEC_TOOLS_NPY_H
#define FUSEC_TOOLS_NPY_H

#include "fusec/Import/HostArray.h"

#include <optional>
#include <span>
#include <string>

namespace fusec {

/// Reads any format version, axis order and byte order. Two-byte void elements
/// are bfloat16, since that is how NumPy saves them. On failure, sets `error`
/// to a message that starts with the path.
std::optional<HostArray> readNpy(const std::string &path, std::string &error);

/// Writes dense, row-major `data`. On failure, returns false and sets `error`
/// to a message that starts with the path; part of the file may remain.
bool writeNpy(const std::string &path, FusecType type,
              std::span<const int64_t> shape, const void *data,
              std::string &error);

} // namespace fusec

#endif // FUSEC_TOOLS_NPY_H
