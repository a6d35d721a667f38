#include "../Support/Ranking.h"

namespace fusec {

template <> void propose<StackedAttr>(CpuRanking &r) {
  // All taps are unrolled.
  constexpr int64_t MostTaps = 81;
  auto conv = r.op.getAnchorAs<ConvOp>();
  if (!conv || !r.matrices.isDepthwise || r.matrices.isTransposed ||
      r.matrices.taps > MostTaps || !elementOf(conv.getSource()).isInteger(8))
    return;
  // A tap in the padding reads the nearest line instead, so there must be one.
  Window window = conv.getWindow();
  for (auto [a, axis] : llvm::enumerate(llvm::drop_end(window)))
    if (!provablyAtMost(axis.before + axis.after + 1, axis.span()) &&
        !provablyAtMost(1, shapeOf(conv.getSource())[a + 1]))
      return;
  if (const Instruction *instruction = r.findInstruction(
          r.cpu, [](const Instruction &row) { return row.rows == 1; }))
    r.offer({StackedAttr::get(r.context, instruction->name, r.lanes()), nullptr,
             byRule});
}

} // namespace fusec
