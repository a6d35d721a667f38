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

/// A rolling buffer, as the planner has placed it.
struct PlacedBuffer : RollingBuffer {
  /// Its group's turn, and its entry in the group's `keeps`.
  Dim turn, keep;

  bool stays() const { return keep == 0; }
  Dim planeStride() const { return planeBytes(turn, stays()); }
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
  Pointer addressOf(const PlacedBuffer &buffer, Pointer room) const;

  struct Copy {
    Pointer to, from;
    /// Of each of `planes`, and the distance between those at both ends.
    Index bytes, planes, toStride, fromStride;
  };
  /// Of the kept lines, to `room` before the turn and from it afterwards.
  Copy restore(const PlacedBuffer &buffer, Pointer room) const;
  Copy save(const PlacedBuffer &buffer, Pointer room) const;

private:
  enum Entry : uint8_t { Image, Images, First, Count, From, To, IsLast };
  Index get(Entry entry) const { return e.loadIndex(entries + entry); }
  void set(Entry entry, Index value) const {
    e.store(e.value(value), entries + entry);
  }
  /// The line `offset` after the step in `entry`, within `height`.
  Index lineAt(Entry entry, int64_t rate, int64_t offset, Dim height) const;
  /// The first line in a buffer's room, after the step in `entry`.
  Index originAt(Entry entry, const PlacedBuffer &buffer) const;

  Emitter &e;
  Pointer entries;
};

} // namespace fusec::codegen
