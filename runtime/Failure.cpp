#include "Failure.h"

#include <cstdlib>

namespace fusec {

Failure::Failure(FusecError *error, FusecStatus status)
    : error(error), status(status) {}

Failure &Failure::operator<<(const char *text) {
  if (!error)
    return *this;
  while (*text && length + 1 < sizeof error->message)
    error->message[length++] = *text++;
  error->message[length] = '\0';
  return *this;
}

Failure &Failure::number(int64_t value) {
  char text[24] = "", *first = text + sizeof text - 1;
  for (int64_t rest = value; rest || !*first; rest /= 10)
    *--first = static_cast<char>('0' + std::abs(rest % 10));
  return *this << (value < 0 ? "-" : "") << first;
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
