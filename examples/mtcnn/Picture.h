#pragma once

#include <cstdint>
#include <string>
#include <vector>

/// In pixels, from the picture's top left corner.
struct Box {
  float left, top, right, bottom;

  float width() const { return right - left; }
  float height() const { return bottom - top; }
};

class Picture {
public:
  /// Reads a PNG, JPEG or other common file.
  explicit Picture(const std::string &path);
  void savePng(const std::string &path) const;

  /// Appends `box`, resized to columns x rows, as MTCNN reads it: column after
  /// column, with red, green and blue from -1 to 1.
  void appendPatch(const Box &box, int columns, int rows,
                   std::vector<float> &values) const;

  void drawOutline(const Box &box);

  int width = 0, height = 0;

private:
  bool contains(int x, int y) const {
    return x >= 0 && x < width && y >= 0 && y < height;
  }
  size_t offset(int x, int y) const { return 3 * (size_t(y) * width + x); }

  std::vector<uint8_t> pixels;
};
