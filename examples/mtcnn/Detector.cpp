#include "Detector.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace {

constexpr float SmallestFace = 20;
/// Each level of the pyramid has about half of the last one's area.
constexpr float PyramidStep = 0.709f;
/// P-Net judges a window of this side, at every second pixel.
constexpr int Window = 12, Stride = 2;

/// A net's correction to a box: each edge's move, relative to the box's size.
Box adjusted(const Box &box, std::span<const float> moves) {
  return {box.left + moves[0] * box.width(), box.top + moves[1] * box.height(),
          box.right + moves[2] * box.width(),
          box.bottom + moves[3] * box.height()};
}

Box squared(const Box &box) {
  float half = std::max(box.width(), box.height()) / 2;
  float x = (box.left + box.right) / 2, y = (box.top + box.bottom) / 2;
  return {x - half, y - half, x + half, y + half};
}

enum class RelativeTo { Union, Smaller };

float overlap(const Box &a, const Box &b, RelativeTo measure) {
  float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  float common = std::max(width, 0.0f) * std::max(height, 0.0f);
  float first = a.width() * a.height(), second = b.width() * b.height();
  return common / (measure == RelativeTo::Union ? first + second - common
                                                : std::min(first, second));
}

/// Drops each face that overlaps a likelier one by more than `limit`.
std::vector<Face> suppress(std::vector<Face> faces, float limit,
                           RelativeTo measure = RelativeTo::Union) {
  std::ranges::sort(faces, std::greater(), &Face::score);
  std::vector<Face> kept;
  for (const Face &face : faces)
    if (std::ranges::none_of(kept, [&](const Face &other) {
          return overlap(face.box, other.box, measure) > limit;
        }))
      kept.push_back(face);
  return kept;
}

/// Each net's first output holds four moves for each box, and its last the
/// probabilities of "no face" and "face". Adds those above `threshold`.
template <typename BoxAt>
void accept(std::span<const fusec::Tensor> outputs, float threshold,
            BoxAt boxAt, std::vector<Face> &faces) {
  std::span moves = outputs.front().values<float>();
  std::span scores = outputs.back().values<float>();
  for (size_t index = 0; index < scores.size() / 2; ++index)
    if (float score = scores[2 * index + 1]; score > threshold)
      faces.push_back(
          {adjusted(boxAt(index), moves.subspan(4 * index, 4)), score});
}

/// Shows `net` all candidates as one batch of side x side patches.
std::vector<Face> refine(fusec::Context &net, int side, float threshold,
                         const Picture &picture,
                         const std::vector<Face> &candidates) {
  std::vector<float> patches;
  for (const Face &face : candidates)
    picture.appendPatch(squared(face.box), side, side, patches);
  std::vector<Face> faces;
  accept(
      net.run({{patches, {std::ssize(candidates), side, side, 3}}}), threshold,
      [&](size_t index) { return squared(candidates[index].box); }, faces);
  return faces;
}

} // namespace

Detector::Detector(const std::filesystem::path &folder)
    : pnet(fusec::Model(folder / "pnet"), {.pool = pool}),
      rnet(fusec::Model(folder / "rnet"), {.pool = pool}),
      onet(fusec::Model(folder / "onet"), {.pool = pool}) {}

std::vector<Face> Detector::detect(const Picture &picture) {
  std::vector<Face> faces = suppress(propose(picture), 0.7f);
  faces = suppress(refine(rnet, 24, 0.7f, picture, faces), 0.7f);
  return suppress(refine(onet, 48, 0.7f, picture, faces), 0.7f,
                  RelativeTo::Smaller);
}

// One compiled P-Net serves every level of the pyramid.
std::vector<Face> Detector::propose(const Picture &picture) {
  const Box whole = {0, 0, float(picture.width), float(picture.height)};
  std::vector<Face> faces;
  float scale = Window / SmallestFace;
  while (std::min(picture.width, picture.height) * scale >= Window) {
    int columns = int(std::ceil(picture.width * scale));
    int rows = int(std::ceil(picture.height * scale));
    std::vector<float> level;
    picture.appendPatch(whole, columns, rows, level);
    std::span outputs = pnet.run({{level, {1, columns, rows, 3}}});

    size_t perColumn = outputs[0].shape()[2];
    auto windowAt = [&](size_t index) {
      size_t x = index / perColumn * Stride, y = index % perColumn * Stride;
      return Box{x / scale, y / scale, (x + Window) / scale,
                 (y + Window) / scale};
    };
    std::vector<Face> found;
    accept(outputs, 0.6f, windowAt, found);
    for (const Face &face : suppress(found, 0.5f))
      faces.push_back(face);
    scale *= PyramidStep;
  }
  return faces;
}
