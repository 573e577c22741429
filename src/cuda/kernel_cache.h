// Compiled kernels on disk. docs/reference/formats.md gives the place and the format. A cache that
// cannot be read or written only costs time, so nothing here fails.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace mind::cuda {

// Kernels that were compiled together.
struct Image {
  std::vector<std::string> kernel_names;
  std::string code;
};

class KernelCache {
 public:
  // An empty `folder` keeps nothing. `fingerprint` is the compiler's.
  KernelCache(std::string folder, const std::string& fingerprint,
              int64_t most_bytes = int64_t{1} << 30);

  // MIND_CUDA_CACHE, or else under the user's cache folder.
  static std::string default_folder();

  // An image that holds the kernel.
  std::optional<Image> find(const std::string& kernel_name) const;
  void store(const Image& image) const;
  // Removes the oldest images until the rest fit.
  void prune() const;

 private:
  std::string path_of(const std::string& kernel_name) const;

  std::string folder_;
  std::string prefix_;
  int64_t most_bytes_;
};

}  // namespace mind::cuda
