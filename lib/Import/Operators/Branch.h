#pragma once

#include "Node.h"

namespace fusec::importer {

Results importIf(Node &n);

} // namespace fusec::importer
