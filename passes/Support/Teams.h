// How many of a GPU's threads share a row, for the algorithms that have teams.
#pragma once

#include "Ranking.h"

namespace fusec {

/// Rows that a kernel goes along, in steps of one vector.
struct TeamWork {
  /// Twice the blocks that a multiprocessor holds, so that few are left to
  /// finish last.
  static constexpr int64_t SplitBlocks = 16;

  Shape rows;
  Dim steps;
  /// Whether neighbouring rows, rather than steps, are neighbours in memory.
  bool isAcross;
  /// The rows that one thread has at once, if they lie across.
  int64_t lanes = 1;
  /// Blocks share rows until each multiprocessor has this many. With 0 they
  /// don't.
  int64_t splitBlocks = SplitBlocks;
};

/// Offers `wrap` of a team and of about how many steps each member takes,
/// unless a thread for each row will do. Where the rows may be short or long,
/// there is a team for either.
void offerTeam(GpuRanking &ranking, const TeamWork &work,
               function_ref<ScheduleAttr(TeamAttr, int64_t)> wrap);

/// The generic lowering, with no teams.
ThreadsAttr plainThreads(const GpuRanking &ranking);

} // namespace fusec
