#include "State.h"

#include <cstring>

namespace fusec {
namespace {

/// Saved state starts with this. Unless it is all zeros, the extents of each
/// state follow as int64, and then the elements of each. Every system that
/// fusec runs on is little-endian.
struct SavedHeader {
  char magic[8] = {'f', 'u', 's', 'e', 'c', '-', 's', 't'};
  uint32_t version = 1;
  uint32_t isZeros = 0;
  uint64_t signature = 0;
};

/// FNV-1a of the states' names, types and ranks.
uint64_t signatureOf(Tensors states) {
  uint64_t hash = 0xcbf29ce484222325;
  auto add = [&](uint64_t value) { hash = (hash ^ value) * 0x100000001b3; };
  for (const FusecTensorInfo *info : states) {
    for (const char *letter = info->name; *letter; ++letter)
      add(static_cast<unsigned char>(*letter));
    add(info->type);
    add(info->rank);
  }
  return hash;
}

size_t roomFor(size_t bytes) {
  return alignUp(std::max<size_t>(bytes, 1), FUSEC_WORKSPACE_ALIGNMENT);
}

} // namespace

bool State::init(const FusecModel &model, StateMemory memory) {
  this->model = &model;
  this->memory = memory;
  infos = statesOf(*model.artifact);
  rank = totalRank(infos);
  if (!parts.allocate(infos.size()) || !dims.allocate(rank) ||
      !proposal.allocate(rank))
    return false;
  const int64_t *next = dims.data();
  for (Part *part = parts.data(); const FusecTensorInfo *info : infos) {
    part++->tensor = {info->type, info->rank, next, nullptr};
    next += info->rank;
  }
  return true;
}

FusecTensor State::proposed(size_t index) const {
  FusecTensor tensor = parts[index].tensor;
  tensor.dims = proposal.data() + (tensor.dims - dims.data());
  return tensor;
}

/// Gives the `bytes` of a copy.
FusecStatus State::checkProposal(FusecStatus status, size_t &bytes,
                                 FusecError *error) const {
  bytes = 0;
  for (size_t index = 0; index < infos.size(); ++index) {
    FusecTensor tensor = proposed(index);
    int64_t size = byteSize(tensor);
    if (size >= 0 && matches(tensor, *infos[index])) {
      bytes += roomFor(size);
      continue;
    }
    Failure message(error, status);
    message << "state '" << infos[index]->name << "' would be " << tensor;
    return size < 0 ? message << ", over the limit of 1 TiB"
                    : message << ", but the model's is " << *infos[index];
  }
  return FUSEC_OK;
}

void State::acceptProposal() {
  std::copy_n(proposal.data(), rank, dims.data());
  total = 0;
  for (Part &part : std::span(parts.data(), infos.size())) {
    part.offset = total;
    part.bytes = byteSize(part.tensor);
    total += roomFor(part.bytes);
  }
}

size_t State::spareCopy() const {
  size_t copy = 0;
  while (copy == held || copy == newest)
    ++copy;
  return copy;
}

FusecStatus State::plan(const int64_t *symbols, Handover &handover,
                        FusecError *error) {
  int64_t *next = proposal.data();
  const int64_t *symbol = model->stateSymbols;
  for (const FusecTensorInfo *info : infos)
    for (int64_t axis = 0; axis < info->rank; ++axis, ++symbol)
      *next++ = *symbol < 0 ? info->dims[axis] : symbols[*symbol];

  if (newest == Zeros) {
    handover = {.from = 0, .to = 1, .clears = true};
    if (FusecStatus failed =
            checkProposal(FUSEC_BAD_INPUT, handover.bytes, error))
      return failed;
    acceptProposal();
    return FUSEC_OK;
  }
  for (size_t index = 0; index < infos.size(); ++index) {
    const FusecTensor &kept = parts[index].tensor, wanted = proposed(index);
    if (!std::equal(kept.dims, kept.dims + kept.rank, wanted.dims))
      return Failure(error, FUSEC_BAD_INPUT)
             << "state '" << infos[index]->name << "' is " << kept
             << ", but these inputs need " << wanted
             << "; reset the state to start a stream of another shape";
  }
  handover = {.from = newest, .to = spareCopy(), .bytes = total};
  return FUSEC_OK;
}

FusecStatus State::save(std::byte *buffer, size_t capacity, size_t &size,
                        FusecError *error) const {
  const SavedHeader header = {.isZeros = held == Zeros || infos.empty(),
                              .signature = signatureOf(infos)};
  std::span<const Part> saved(parts.data(), header.isZeros ? 0 : infos.size());
  size_t dimBytes = header.isZeros ? 0 : rank * sizeof(int64_t);
  size = sizeof header + dimBytes;
  for (const Part &part : saved)
    size += part.bytes;
  if (!buffer)
    return FUSEC_OK;
  if (size > capacity)
    return Failure(error, FUSEC_BAD_ARGUMENT)
           << "the state needs " << size << " bytes, but the buffer has "
           << capacity;

  std::memcpy(buffer, &header, sizeof header);
  std::memcpy(buffer += sizeof header, dims.data(), dimBytes);
  buffer += dimBytes;
  for (const Part &part : saved) {
    if (FusecStatus failed =
            memory.move(memory.engine,
                        {held, total, part.offset, part.bytes, buffer}, error))
      return failed;
    buffer += part.bytes;
  }
  return FUSEC_OK;
}

FusecStatus State::restore(std::span<const std::byte> saved,
                           FusecError *error) {
  auto refuse = [&](const char *reason) {
    return Failure(error, FUSEC_BAD_ARGUMENT) << reason;
  };
  SavedHeader header, expected = {.signature = signatureOf(infos)};
  if (saved.size() < sizeof header ||
      std::memcmp(saved.data(), expected.magic, sizeof expected.magic) != 0)
    return refuse("these bytes are not a saved state");
  std::memcpy(&header, saved.data(), sizeof header);
  if (header.version != expected.version)
    return refuse("the saved state has version ")
           << header.version << ", but this runtime reads " << expected.version;
  if (header.signature != expected.signature)
    return refuse("the saved state is another model's: its tensors differ in "
                  "number, name, type or rank");

  size_t count = header.isZeros ? 0 : infos.size(), bytes = 0;
  size_t dimBytes = header.isZeros ? 0 : rank * sizeof(int64_t);
  size_t size = sizeof header + dimBytes;
  const std::byte *next = saved.data() + std::min(size, saved.size());
  if (count && size <= saved.size()) {
    std::memcpy(proposal.data(), next - dimBytes, dimBytes);
    if (FusecStatus failed = checkProposal(FUSEC_BAD_ARGUMENT, bytes, error))
      return failed;
    for (size_t index = 0; index < count; ++index)
      size += byteSize(proposed(index));
  }
  if (size != saved.size())
    return refuse("the saved state ")
           << (size > saved.size() ? "is cut short" : "is too long")
           << ": it has " << saved.size() << " bytes, not " << size;
  if (!count) {
    reset();
    return FUSEC_OK;
  }

  size_t copy = spareCopy();
  for (size_t index = 0, offset = 0; index < count; ++index) {
    size_t part = byteSize(proposed(index));
    if (FusecStatus failed = memory.move(
            memory.engine, {copy, bytes, offset, part, nullptr, next}, error))
      return failed;
    next += part;
    offset += roomFor(part);
  }
  acceptProposal();
  held = newest = copy;
  return FUSEC_OK;
}

} // namespace fusec
