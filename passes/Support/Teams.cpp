#include "Teams.h"

namespace fusec {
namespace {

constexpr int64_t Threads = GpuRanking::BlockThreads;
/// The steps that make up for a member's share in the team's total, and for a
/// block's in that of a split.
constexpr int64_t MemberSteps = 4, PartSteps = 8;
/// Up to this many, one thread takes them all.
constexpr int64_t FewSteps = 4;
/// The threads on a multiprocessor that hide memory's latency.
constexpr int64_t BusyThreads = 512;

int64_t countMembers(const GpuRanking &r, const TeamWork &work, int64_t steps) {
  int64_t rows = llvm::divideCeilSigned(
      Sizes(r.op, Sizes::Long, /*batch=*/1).ofBatched(work.rows), work.lanes);
  // Neighbouring threads read at least a line of the cache together.
  int64_t together = Gpu::LineBytes / 4 / work.lanes;
  int64_t most = std::min<int64_t>(
      llvm::PowerOf2Ceil(steps),
      work.isAcross
          ? Threads / std::min<int64_t>(llvm::PowerOf2Ceil(rows), together)
          : Threads);
  int64_t members =
      work.isAcross ? 1
                    : std::min<int64_t>(
                          std::max<int64_t>(
                              llvm::bit_floor(uint64_t(steps / MemberSteps)),
                              Gpu::LineBytes / Gpu::VectorBytes),
                          most);
  while (members < most && rows * members < BusyThreads * r.gpu.multiprocessors)
    members *= 2;
  return members;
}

} // namespace

ThreadsAttr plainThreads(const GpuRanking &r) {
  auto reduce = r.op.getAnchorAs<ReduceOp>();
  bool hasLanes =
      runsAsLoops(r.op, r.lanes()) && !(reduce && reduce.reducesInnermost());
  // Unless told that one block will do, ptxas spills a product's registers.
  return ThreadsAttr::get(r.context, hasLanes ? r.lanes() : 1, Threads,
                          /*resident=*/r.product ? 1 : 0);
}

void offerTeam(GpuRanking &r, const TeamWork &work,
               function_ref<ScheduleAttr(TeamAttr, int64_t)> wrap) {
  Ranges ranges(r.op);
  auto [fewest, most] = ranges.of(work.steps);
  if (most <= FewSteps)
    return;
  auto teamFor = [&](int64_t steps, double longest) {
    int64_t members = countMembers(r, work, steps);
    int64_t fill = std::min(work.splitBlocks * r.gpu.multiprocessors,
                            GpuRanking::MostSplitBlocks);
    int64_t rowsPerBlock = work.lanes * Threads / members;
    double blocks = ranges.of(product(work.rows)).low / double(rowsPerBlock);
    bool splits = fill && 2 * blocks <= double(fill) &&
                  longest >= double(2 * PartSteps * members);
    SplitAttr split =
        splits ? r.split(fill, floorDiv(work.steps, PartSteps * members))
               : SplitAttr::none(r.context);
    return members == 1 && !splits
               ? nullptr
               : wrap(TeamAttr::get(r.context, Threads, members, work.isAcross,
                                    split),
                      steps / members);
  };

  constexpr int64_t WarpSteps = PartSteps * Gpu::WarpSize;
  ScheduleAttr schedule;
  if (work.isAcross || fewest > WarpSteps || most <= WarpSteps)
    schedule = teamFor(r.sizes.of(work.steps), most);
  else
    schedule =
        r.switchAt(work.steps, WarpSteps, teamFor(Gpu::WarpSize, /*longest=*/0),
                   teamFor(MemberSteps * Threads, most));
  if (schedule)
    r.offer({schedule, nullptr, byRule});
}

} // namespace fusec
