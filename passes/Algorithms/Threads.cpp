#include "../Support/Teams.h"

namespace fusec {

template <> void propose<ThreadsAttr>(GpuRanking &r) {
  r.offer({plainThreads(r)});
}

} // namespace fusec
