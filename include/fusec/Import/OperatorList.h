// The ONNX operators that the importer knows.
#pragma once

#include <map>
#include <set>
#include <string_view>

namespace fusec {

/// The names in each family, by its title.
using OperatorList = std::map<std::string_view, std::set<std::string_view>>;
OperatorList listOperators();

} // namespace fusec
