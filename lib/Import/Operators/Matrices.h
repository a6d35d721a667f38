// The matrix products that other operators build on.
#pragma once

#include "Parts.h"

namespace fusec::importer {

/// NumPy's matmul.
Value matrixProduct(Node &n, Value a, Value b);

Results einsum(Node &n);

} // namespace fusec::importer
