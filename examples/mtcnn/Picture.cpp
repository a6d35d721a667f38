#include "Picture.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <stdexcept>

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_image.h>
#include <stb_image_write.h>

Picture::Picture(const std::string &path) {
  std::unique_ptr<uint8_t, void (*)(void *)> decoded(
      stbi_load(path.c_str(), &width, &height, nullptr, 3), stbi_image_free);
  if (!decoded)
    throw std::runtime_error(path + ": " + stbi_failure_reason());
  pixels.assign(decoded.get(), decoded.get() + offset(0, height));
}

void Picture::savePng(const std::string &path) const {
  if (!stbi_write_png(path.c_str(), width, height, 3, pixels.data(), 0))
    throw std::runtime_error("can't write " + path);
}

// Each value is the mean of the pixels that it covers. Beyond the picture's
// edge they are black.
void Picture::appendPatch(const Box &box, int columns, int rows,
                          std::vector<float> &values) const {
  auto cover = [](float start, float length, int part, int parts) {
    int first = int(std::floor(start + length * part / parts));
    int end = int(std::ceil(start + length * (part + 1) / parts));
    return std::pair(first, std::max(end, first + 1));
  };
  for (int column = 0; column < columns; ++column)
    for (int row = 0; row < rows; ++row) {
      auto [left, right] = cover(box.left, box.width(), column, columns);
      auto [top, bottom] = cover(box.top, box.height(), row, rows);
      float sums[3] = {};
      for (int y = top; y < bottom; ++y)
        for (int x = left; x < right; ++x)
          for (int channel = 0; channel < 3 && contains(x, y); ++channel)
            sums[channel] += pixels[offset(x, y) + channel];
      for (float sum : sums)
        values.push_back((sum / ((right - left) * (bottom - top)) - 127.5f) /
                         128);
    }
}

void Picture::drawOutline(const Box &box) {
  constexpr uint8_t Green[] = {0, 255, 0};
  constexpr int Thickness = 2;
  int left = std::lround(box.left), right = std::lround(box.right);
  int top = std::lround(box.top), bottom = std::lround(box.bottom);
  for (int y = top; y <= bottom; ++y)
    for (int x = left; x <= right; ++x)
      if (contains(x, y) &&
          std::min({x - left, right - x, y - top, bottom - y}) < Thickness)
        std::copy_n(Green, 3, &pixels[offset(x, y)]);
}
