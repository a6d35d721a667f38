// From an op or a schedule to the overload that takes it, through the lists
// that TableGen generates. So adding either one edits no list.
#pragma once

#include "fusec/Graph/Ops.h"

namespace fusec {

template <typename... Kinds> struct KindList {
  /// Calls `visit` with a null value of each kind.
  static void forEach(auto visit) { (visit(Kinds()), ...); }

  /// Calls `visit` with `thing` as what it is, if `visit` accepts that.
  static void dispatch(auto thing, auto visit) {
    forEach([&]<typename Kind>(Kind) {
      if constexpr (std::is_invocable_v<decltype(visit), Kind>)
        if (auto typed = dyn_cast<Kind>(thing))
          visit(typed);
    });
  }
};

using AllOps = KindList<
#define GET_OP_LIST
#include "fusec/Graph/Ops.cpp.inc"
    >;
using AllAttributes = KindList<
#define GET_ATTRDEF_LIST
#include "fusec/Graph/Attributes.cpp.inc"
    >;

/// The attribute of an algorithm for `Processor`, a Cpu or a Gpu.
template <typename Attr, typename Processor>
concept AlgorithmFor = std::same_as<typename Attr::Processor, Processor>;

} // namespace fusec
