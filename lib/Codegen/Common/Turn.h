// The turns of an fc.group. All that a turn needs follows from its two steps,
// so nothing but the kept lines passes from one to the next.
#pragma once

#include "Emitter.h"

#include "fusec/Graph/Group.h"

namespace fusec::codegen {

/// What a kernel computes in one turn: some lines of one image, or all the
/// lines of several.
struct Lines {
  size_t axis;
  Index image, images, first, count;
};

/// Describes the turn in the table of symbols, which the kernels and the pieces
/// of a long function all have.
class Turn {
public:
  static constexpr std::array<StringLiteral, 7> Symbols{
      "fc.image", "fc.images", "fc.first",  "fc.count",
      "fc.from",  "fc.to",     "fc.is_last"};

  /// `entries` are those of Symbols.
  Turn(Emitter &e, Pointer entries) : e(e), entries(entries) {}

  /// Repeats `body` for each turn of `group`. It may add blocks.
  void forEach(const Group &group, function_ref<void()> body) const;
  /// Makes those of `kernel` the current lines.
  Lines enter(FusedOp kernel) const;
  Lines current(size_t axis) const;

  /// Where the tensor would start if it were whole, given its `room`.
  Pointer addressOf(const RollingBuffer &buffer, Pointer room, Dim keep) const;

  struct Copy {
    Pointer to, from;
    Index bytes;
  };
  /// Of the kept lines, to `room` before the turn and from it afterwards.
  /// `keep` is as in the group's `keeps`.
  Copy restore(const RollingBuffer &buffer, Pointer room, Dim keep) const;
  Copy save(const RollingBuffer &buffer, Pointer room, Dim keep) const;

private:
  enum Entry : uint8_t { Image, Images, First, Count, From, To, IsLast };
  Index get(Entry entry) const { return e.loadIndex(entries + entry); }
  void set(Entry entry, Index value) const {
    e.store(e.value(value), entries + entry);
  }
  /// The line `offset` after the step in `entry`, within `height`.
  Index lineAt(Entry entry, int64_t rate, int64_t offset, Dim height) const;
  /// The first line in a buffer's room, after the step in `entry`.
  Index originAt(Entry entry, const RollingBuffer &buffer, Dim keep) const;

  Emitter &e;
  Pointer entries;
};

} // namespace fusec::codegen
