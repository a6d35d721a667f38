#include "../Support/Blocks.h"
#include "../Support/Teams.h"

namespace fusec {

template <> void propose<TermsAttr>(GpuRanking &r) {
  // Neighbouring results share most of their terms, which therefore come from
  // the cache. So it takes many to make up for a team, and a split is only for
  // a card that would be idle.
  constexpr int64_t FewTerms = 32, SplitBlocks = 4;
  if (!(r.product || r.op.getAnchorAs<WindowOp>()) || findBlockInstruction(r))
    return;
  Dim terms = r.op.getAnchor().getTerms();
  if (Ranges(r.op).of(terms).high <= FewTerms)
    return;
  ThreadsAttr plain = plainThreads(r);
  int64_t lanes = plain.getLanes();
  while (!isMultiple(r.domain.back(), lanes))
    lanes /= 2;
  // A team takes longer over each term, since it divides to find its position.
  Dim results = fusec::product(r.domain);
  int64_t few = r.gpu.multiprocessors * r.BlockThreads * lanes;
  if (Ranges(r.op).of(results).low > double(few))
    return;
  offerTeam(r,
            {.rows = r.domain,
             .steps = terms,
             .isAcross = true,
             .lanes = lanes,
             .splitBlocks = SplitBlocks},
            [&](TeamAttr team, int64_t) {
              return r.switchAt(results, few,
                                TermsAttr::get(r.context, team, lanes), plain);
            });
}

} // namespace fusec
