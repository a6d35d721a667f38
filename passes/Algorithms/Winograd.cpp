#include "fusec/Graph/Winograd.h"
#include "../Support/Packing.h"
#include "../Support/Tiles.h"

namespace fusec {

static bool suitsWinograd(ConvOp conv) {
  // With fewer channels, the transforms cost more than they save.
  constexpr int64_t LeastChannels = 8;
  Window window = conv.getWindow();
  auto isPlain = [](const WindowAxis &axis) {
    return axis.size == 3 && axis.stride == 1 && axis.spread == 1;
  };
  return (elementOf(conv).isF32() || conv.getApproximate()) &&
         window.size() == 2 && conv.getGroups() == 1 &&
         llvm::all_of(window, isPlain) &&
         shapeOf(conv.getSource()).back().constant() >= LeastChannels;
}

/// The row of G for a point p is (1, p, p*p) over the product of p's
/// distances to the other finite points.
Value transformForWinograd(GraphBuilder &builder, Value packed, int64_t size) {
  Winograd winograd(size);
  SmallVector<double> points{0};
  for (double p : winograd.pairs)
    points.append({p, -p});
  SmallVector<std::array<double, 3>> rows;
  for (double p : points) {
    double scale = 1;
    for (double q : points)
      scale *= p == q ? 1 : p - q;
    rows.push_back({1 / scale, p / scale, p * p / scale});
  }
  rows.push_back({0, 0, 1});

  std::vector<double> both;
  for (const auto &down : rows)
    for (const auto &across : rows)
      for (double a : down)
        for (double b : across)
          both.push_back(a * b);
  int64_t count = winograd.points();
  Type single = builder.getF32Type();
  HostTensor matrix({1, count, 9}, single);
  matrix.write(0, both);

  Shape shape = shapeOf(packed);
  Dim channels = floorDiv(shape[2], 9);
  Value taps = builder.reshape(packed, {shape[1], 9, channels * shape[3]});
  // The output transform would magnify the roundings to half precision.
  taps = builder.convert(taps, single);
  shape[2] = channels * count;
  return builder.reshape(builder.contract(builder.constant(matrix), taps),
                         shape);
}

template <> void propose<WinogradAttr>(CpuRanking &r) {
  // To transform one vector at one point, and to store a product's sum.
  constexpr double CyclesPerPoint = 3.5, CyclesPerSum = 0.5;
  // A few tiles must share each block of weights, and their products stay near.
  constexpr int64_t LeastBand = 18, MostBand = 48;
  auto conv = r.op.getAnchorAs<ConvOp>();
  if (!conv || !r.allowsWinograd || !r.isTileable() || !suitsWinograd(conv) ||
      r.layoutOf(0).pixels)
    return;
  int64_t channels = r.matrices.channels().constant(),
          outputs = r.matrices.columns.constant();
  int64_t vectors = llvm::divideCeilSigned(channels, r.lanes()) +
                    llvm::divideCeilSigned(outputs, r.lanes());
  for (int64_t size : {2, 4}) {
    Winograd shape(size);
    int64_t patchBytes = shape.points() * channels * byteWidth(elementOf(conv));
    TileWork work(r);
    work.winograd = size;
    work.weightBytes = patchBytes * outputs;
    work.cyclesPerSum = CyclesPerSum;
    work.cyclesPerRow = double(vectors * shape.points()) * CyclesPerPoint;
    work.rows = [&r, shape,
                 dilations = conv.getDilations()](const Sizes &sizes) {
      Dim patches = sizes.ofBatch(r.domain[0]);
      for (auto [axis, dilation] : llvm::enumerate(dilations))
        patches = patches *
                  shape.patches(Dim(sizes.of(r.domain[axis + 1])), dilation);
      return patches.constant();
    };
    // A long band's patches would push out weights that only just fit.
    bool isTight =
        work.streamsWeights() && work.weightBytes <= r.cpu.cacheBytes;
    int64_t band =
        isTight ? LeastBand : work.bandOf(patchBytes, LeastBand, MostBand);
    work.offer([&](TileAttr tile) {
      return WinogradAttr::get(r.context, size, tile, band);
    });
  }
}

} // namespace fusec
