#include "io/loaded_file.h"

#include <algorithm>
#include <cstring>

#include "base/bool_bytes.h"
#include "os/memory.h"

namespace mind::io {
namespace {

// A smaller tensor has few whole pages to give back.
constexpr size_t kLeastTakenBytes = 16 << 10;

Tensor move_out(const TensorType& type, const FileBytes& elements) {
  constexpr size_t kBytesAtOnce = 2 << 20;
  Tensor tensor(type);
  for (size_t done = 0; done < elements.bytes.size();) {
    // Each part ends on a boundary of pages, so that none is left behind between two parts.
    const auto address = reinterpret_cast<uintptr_t>(elements.bytes.data() + done);
    const std::string_view part =
        elements.bytes.substr(done, kBytesAtOnce - address % kBytesAtOnce);
    os::populate_pages({reinterpret_cast<const char*>(tensor.data() + done), part.size()});
    std::memcpy(tensor.data() + done, part.data(), part.size());
    os::release_pages(part);
    done += part.size();
  }
  return tensor;
}

}  // namespace

Tensor take_tensor(const TensorType& type, const FileBytes& elements) {
  auto* const first = reinterpret_cast<std::byte*>(const_cast<char*>(elements.bytes.data()));
  if (reinterpret_cast<uintptr_t>(first) % size_of(type.dtype) != 0) {
    return move_out(type, elements);
  }
  const auto release = [elements = elements](std::byte* /*first*/) mutable {
    os::release_pages(elements.bytes);
    elements.owner.reset();  // A weak pointer keeps this function alive.
  };
  return {type, std::shared_ptr<std::byte>(first, release)};
}

LoadedFile::Taken::const_iterator LoadedFile::first_ending_after(size_t offset) const {
  const auto next = taken_.upper_bound(offset);
  if (next == taken_.begin()) return next;
  const auto last = std::prev(next);
  return last->first + last->second.byte_count() > offset ? last : next;
}

Constant LoadedFile::take(const TensorType& type, std::string_view elements) {
  const size_t offset = elements.data() - bytes().data();
  const std::lock_guard lock(mutex_);
  const auto other = first_ending_after(offset);
  const bool overlaps = other != taken_.end() && other->first < offset + elements.size();
  if (overlaps && other->first == offset && other->second.type().dtype == type.dtype &&
      other->second.byte_count() == type.byte_count()) {
    return other->second.reshaped(type.shape);
  }
  if (!overlaps && elements.size() >= kLeastTakenBytes && type.dtype != DType::kBool) {
    // Misaligned elements must be copied. Just before they are packed, each copy can reuse the last
    // one's memory.
    return taken_[offset] = Constant(type, [type, part = FileBytes{elements, contents_.owner}] {
             return take_tensor(type, part);
           });
  }
  const Tensor tensor(type);
  copy_locked(offset, elements.size(), reinterpret_cast<char*>(tensor.data()));
  if (type.dtype == DType::kBool)
    write_canonical_bools({tensor.data(), elements.size()}, tensor.data());
  return Constant(tensor);
}

void LoadedFile::copy(size_t offset, size_t size, char* to) const {
  const std::lock_guard lock(mutex_);
  copy_locked(offset, size, to);
}

void LoadedFile::copy_locked(size_t offset, size_t size, char* to) const {
  const size_t end = offset + size;
  size_t next = offset;
  for (auto part = first_ending_after(offset); part != taken_.end() && part->first < end; ++part) {
    if (next < part->first) next += bytes().copy(to + (next - offset), part->first - next, next);
    const Tensor tensor = part->second.tensor();
    const std::string_view elements(reinterpret_cast<const char*>(tensor.data()),
                                    tensor.byte_count());
    next += elements.copy(to + (next - offset), end - next, next - part->first);
  }
  bytes().copy(to + (next - offset), end - next, next);
}

}  // namespace mind::io
