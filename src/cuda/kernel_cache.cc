#include "cuda/kernel_cache.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "io/checksum.h"
#include "io/file.h"
#include "os/files.h"
#include "os/host.h"

namespace mind::cuda {
namespace {

constexpr std::string_view kExtension = ".mindcuda";

// The first line of a file, given the rest.
std::string heading_for(std::string_view rest) {
  return cat("mindc cuda kernels 1 ", io::crc32(rest));
}

std::string_view take_until(std::string_view& text, char end) {
  const std::string_view taken = text.substr(0, text.find(end));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

}  // namespace

KernelCache::KernelCache(std::string folder, const std::string& fingerprint, int64_t most_bytes)
    : folder_(std::move(folder)), prefix_(fingerprint.substr(0, 16)), most_bytes_(most_bytes) {}

std::string KernelCache::default_folder() {
  if (const char* chosen = os::trusted_variable("MIND_CUDA_CACHE")) return chosen;
  const char* const caches = os::trusted_variable("XDG_CACHE_HOME");
  if (caches != nullptr && *caches == '/') return cat(caches, "/mindc/cuda");
  const char* const home = os::trusted_variable("HOME");
  return home != nullptr && *home == '/' ? cat(home, "/.cache/mindc/cuda") : "";
}

std::string KernelCache::path_of(const std::string& kernel_name) const {
  return cat(folder_, '/', prefix_, '-', kernel_name, kExtension);
}

std::optional<Image> KernelCache::find(const std::string& kernel_name) const {
  if (folder_.empty() || !io::file_exists(path_of(kernel_name))) return std::nullopt;
  io::FileBytes file;
  try {
    file = io::read_file(path_of(kernel_name));
  } catch (const Error&) {
    return std::nullopt;
  }
  std::string_view rest = file.bytes;
  const std::string_view heading = take_until(rest, '\n');
  if (heading != heading_for(rest)) return std::nullopt;
  Image image;
  for (std::string_view names = take_until(rest, '\n'); !names.empty();) {
    image.kernel_names.emplace_back(take_until(names, ' '));
  }
  if (std::ranges::count(image.kernel_names, kernel_name) == 0) return std::nullopt;
  image.code = rest;
  return image;
}

// One file, with a hard link for each further kernel.
void KernelCache::store(const Image& image) const {
  if (folder_.empty()) return;
  std::string rest;
  for (const std::string& name : image.kernel_names) rest += name + ' ';
  rest += '\n' + image.code;
  os::make_private_folder(folder_);  // The files are code.
  const std::string first = path_of(image.kernel_names[0]);
  try {
    io::write_file_atomically(first, {heading_for(rest), "\n", rest});
    for (const std::string& name : std::span(image.kernel_names).subspan(1)) {
      const std::string path = path_of(name);
      os::remove_file(path);
      if (!os::make_hard_link(first, path)) break;
    }
  } catch (const Error&) {
    return;
  }
  // Listing a full folder takes a while, so only the hashes that end in 0 do it.
  if (image.kernel_names[0].ends_with('0')) prune();
}

void KernelCache::prune() const {
  struct File {
    int64_t bytes = 0;
    std::vector<std::string> paths;
  };
  std::map<std::pair<int64_t, uint64_t>, File, std::greater<>> newest_first;
  for (const std::string& name : os::names_in_folder(folder_)) {
    const std::string path = cat(folder_, '/', name);
    const auto info = path.ends_with(kExtension) ? os::file_info(path) : std::nullopt;
    if (!info) continue;
    File& file = newest_first[{info->written_at, info->number}];
    file.bytes = info->bytes;
    file.paths.push_back(path);
  }
  int64_t total = 0;
  for (const auto& [age, file] : newest_first) {
    total += file.bytes;
    if (total <= most_bytes_) continue;
    for (const std::string& path : file.paths) os::remove_file(path);
  }
}

}  // namespace mind::cuda
