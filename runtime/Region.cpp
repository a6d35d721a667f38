#include "Region.h"

namespace fusec {
namespace {

bool spansMeet(const Region &a, const Region &b) {
  return a.size && b.size && a.begin() < b.begin() + b.size &&
         b.begin() < a.begin() + a.size;
}

bool touches(const Region &image, const Region &row) {
  if (!spansMeet(image, row))
    return false;
  if (!image.pitch || row.begin() <= image.begin())
    return true;
  size_t column = (row.begin() - image.begin()) % image.pitch;
  return column < image.row || column + row.size > image.pitch;
}

} // namespace

bool Region::overlaps(const Region &other) const {
  if (!other.pitch)
    return touches(*this, other);
  if (spansMeet(*this, other))
    for (size_t index = 0, count = other.rowCount(); index < count; ++index)
      if (touches(*this, {other.at(index * other.pitch), other.row}))
        return true;
  return false;
}

} // namespace fusec
