// fc.decode and fc.encode.
#include "Primitives.h"

#include <cmath>

namespace fusec::reference {

/// Calls `visit(byte, number, channel)` for each colour's byte in `image` and
/// the number of each float that it goes with.
static void forEachSample(PixelsAttr pixels, ArrayRef<int64_t> image,
                          function_ref<void(int64_t, int64_t, int64_t)> visit) {
  int64_t area = image[1] * image[2], bytes = image[3];
  int64_t channels = pixels.getMeans().size();
  for (int64_t pixel : llvm::seq(image[0] * area))
    for (int64_t colour : llvm::seq(3)) {
      int64_t channel = channels == 1          ? 0
                        : pixels.getReversed() ? 2 - colour
                                               : colour;
      visit(pixel * bytes + (bytes == 1 ? 0 : colour),
            pixels.getPlanar()
                ? (pixel / area * channels + channel) * area + pixel % area
                : pixel * channels + channel,
            channel);
    }
}

void decode(PixelsAttr pixels, const HostTensor &image,
            const HostTensor &result) {
  std::vector<int64_t> bytes = image.values<int64_t>();
  std::vector<double> floats(result.size());
  forEachSample(pixels, image.shape(),
                [&](int64_t byte, int64_t number, int64_t channel) {
                  floats[number] =
                      (float(bytes[byte]) - pixels.getMeans()[channel]) /
                      pixels.getDeviations()[channel];
                });
  result.write(0, floats);
}

void encode(PixelsAttr pixels, const HostTensor &source,
            const HostTensor &image) {
  std::vector<double> floats = source.values<double>();
  std::vector<int64_t> bytes(image.size(), UINT8_MAX);
  forEachSample(
      pixels, image.shape(),
      [&](int64_t byte, int64_t number, int64_t channel) {
        float level = float(floats[number]) * pixels.getDeviations()[channel];
        level += pixels.getMeans()[channel];
        bytes[byte] =
            level > 0 ? std::lrint(std::min<float>(level, UINT8_MAX)) : 0;
      });
  image.write(0, bytes);
}

} // namespace fusec::reference
