#ifndef FUSEC_RUNTIME_SYSTEM_MAYHAVECUDA_H
#define FUSEC_RUNTIME_SYSTEM_MAYHAVECUDA_H

namespace fusec::os {

/// Where no driver can ever be loaded, the linker may drop the GPU's code.
#ifdef __APPLE__
constexpr bool MayHaveCuda = false;
#else
constexpr bool MayHaveCuda = true;
#endif

} // namespace fusec::os

#endif // FUSEC_RUNTIME_SYSTEM_MAYHAVECUDA_H
