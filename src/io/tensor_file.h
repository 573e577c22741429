// Tensors in files: npy, npz, safetensors, CSV and IDX, gzipped or not. See
// docs/reference/files.md.
#pragma once

#include <vector>

#include "io/member.h"
#include "io/read_options.h"

namespace mind::io {

// A file that has been read. Its tensors are decoded as they are asked for.
class TensorFile {
 public:
  explicit TensorFile(const std::string& path, ReadOptions options = {});
  // Takes over bytes in memory. `path` is for its extension and for messages.
  TensorFile(FileBytes file, std::string path, ReadOptions options = {});
  TensorFile(TensorFile&&) = default;
  // Gives back the memory of what was not asked for, which the other tensors would keep alive.
  ~TensorFile();

  // In the file's order, with those that cannot be decoded. A format that holds one tensor gives it
  // an empty name.
  const std::vector<std::string>& names() const { return names_; }
  std::optional<size_t> find(std::string_view name) const;
  // Asking again gives the same storage.
  Tensor tensor(size_t index);

 private:
  [[noreturn]] void refuse(const Error& error, std::string_view member = {}) const;

  std::string path_;
  std::optional<DType> dtype_;
  std::vector<Member> members_;
  std::vector<std::string> names_;
  std::vector<std::optional<Tensor>> tensors_;
};

// Fails if the format that the extension names cannot hold tensors of these types.
void check_writable(const std::string& path, List<TensorType> types);
// In the format that the extension names, atomically. Equal tensors give equal bytes.
void write_tensors(const std::string& path, List<NamedTensor> tensors);

}  // namespace mind::io
