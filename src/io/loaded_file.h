// Tensors that take their memory from a file's bytes, so that no weight is held twice.
#pragma once

#include <map>

#include "base/constant.h"
#include "base/fork.h"
#include "io/file.h"

namespace mind::io {

// The tensor takes over `elements`, which are exactly as long as the type says, and nothing else
// may read them afterwards. Their pages go back to the system when it no longer needs them.
Tensor take_tensor(const TensorType& type, const FileBytes& elements);

// A file that gives up its tensors to constants, and can still be written out whole.
class LoadedFile {
 public:
  // Takes over the bytes, as `take_tensor` does.
  explicit LoadedFile(FileBytes contents) : contents_(std::move(contents)) {}

  // What has been taken reads as anything.
  std::string_view bytes() const { return contents_.bytes; }
  // `elements` is a part of `bytes()`, and may overlap what was taken before.
  Constant take(const TensorType& type, std::string_view elements);
  // Copies `size` bytes of the file as it was, from `offset` on.
  void copy(size_t offset, size_t size, char* to) const;

 private:
  using Taken = std::map<size_t, Constant>;  // By their offsets. They do not overlap.

  Taken::const_iterator first_ending_after(size_t offset) const;
  void copy_locked(size_t offset, size_t size, char* to) const;

  FileBytes contents_;
  mutable Mutex mutex_;
  Taken taken_;
};

}  // namespace mind::io
