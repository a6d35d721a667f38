#include "Failure.h"

#include <algorithm>
#include <charconv>

namespace fusec {

Failure::Failure(FusecError *error, FusecStatus status)
    : error(error), status(status) {}

Failure &Failure::operator<<(std::string_view text) {
  if (!error)
    return *this;
  size_t count = std::min(text.size(), sizeof error->message - 1 - length);
  std::copy_n(text.begin(), count, error->message + length);
  length += count;
  error->message[length] = '\0';
  return *this;
}

Failure &Failure::number(int64_t value) {
  char digits[24] = "";
  std::to_chars(digits, digits + sizeof digits - 1, value);
  return *this << digits;
}

Failure &Failure::operator<<(const FusecTensor &tensor) {
  *this << fusec_type_name(tensor.type) << "[";
  for (int64_t axis = 0; axis < tensor.rank; ++axis)
    *this << (axis ? "," : "") << tensor.dims[axis];
  return *this << "]";
}

Failure &Failure::operator<<(const FusecTensorInfo &info) {
  *this << fusec_type_name(info.type) << "[";
  for (int64_t axis = 0; axis < info.rank; ++axis) {
    *this << (axis ? "," : "");
    if (info.dims[axis] < 0)
      *this << info.dim_names[axis];
    else
      *this << info.dims[axis];
  }
  return *this << "]";
}

} // namespace fusec
