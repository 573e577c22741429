#include "os/host.h"

#include <dirent.h>
#include <dlfcn.h>
#include <locale.h>  // NOLINT(modernize-deprecated-headers): newlocale is POSIX's.
#include <sys/stat.h>
#include <unistd.h>
#include <wctype.h>  // NOLINT(modernize-deprecated-headers)

#include <cstdlib>
#include <memory>

namespace mind::os {

const char* trusted_variable(const char* name) { return secure_getenv(name); }

void* open_library(const std::string& file, std::string& reason) {
  void* const library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (const char* const said = library == nullptr ? dlerror() : nullptr) reason = said;
  return library;
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

void make_private_folder(const std::string& folder) {
  for (size_t end = 0; end != std::string::npos;) {
    end = folder.find('/', end + 1);
    mkdir(folder.substr(0, end).c_str(), S_IRWXU);
  }
}

std::vector<std::string> names_in_folder(const std::string& folder) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  if (listing == nullptr) return names;
  while (const dirent* entry = readdir(listing.get())) names.emplace_back(entry->d_name);
  return names;
}

void remove_file(const std::string& path) { unlink(path.c_str()); }

bool make_hard_link(const std::string& file, const std::string& link_path) {
  return link(file.c_str(), link_path.c_str()) == 0;
}

std::optional<std::vector<uint32_t>> case_mappings(bool to_upper, uint32_t count) {
  const std::unique_ptr<std::remove_pointer_t<locale_t>, decltype(&freelocale)> locale(
      newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr), freelocale);
  if (locale == nullptr) return std::nullopt;
  std::vector<uint32_t> table(count);
  for (uint32_t point = 0; point < count; ++point)
    table[point] = (to_upper ? towupper_l : towlower_l)(point, locale.get());
  return table;
}

}  // namespace mind::os
