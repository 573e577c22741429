#include "cli/shared_library.h"

#include <algorithm>

#include "cli/c_header.h"
#include "cli/elf_image.h"
#include "io/atomic_write.h"
#include "io/outputs.h"

namespace mind::cli {
namespace {

// NAME, for libNAME.so.1.
std::string stem_of(std::string name) {
  name.resize(std::min(name.find('.'), name.size()));
  return name.starts_with("lib") && name.size() > 3 ? name.substr(3) : name;
}

}  // namespace

void write_shared_library(const Model& model, const std::string& path, const std::string& runner) {
  io::check_output(path);
  io::check_extension(path, "a library", {".so"});
  const std::string serialized = model.serialize();
  const std::string prebuilt = cat(io::folder_of(runner), "library",
                                   model.options().device == Device::kCuda ? "-cuda"
                                   : Model::holds_source(serialized)       ? "-source"
                                                                           : "");
  if (!io::file_exists(prebuilt)) {
    throw_error(Code::kFileAccess, cat("the prebuilt library ", quote(prebuilt), " is missing"),
                "mindc needs it to build libraries: install the two together");
  }
  const std::string file_name = path.substr(io::folder_of(path).size());
  const std::string stem = stem_of(file_name);
  const std::string header_path = cat(io::folder_of(path), stem, ".h");
  if (stem.empty() || header_path == path) {
    fail(Code::kInvalidArgument, quote(path), " is no name for a library: use one like libNAME.so");
  }
  io::check_output(header_path);
  if (io::file_exists(header_path) && !is_generated_header(io::read_file(header_path).bytes)) {
    throw_error(
        Code::kFileAccess,
        cat("the header ", quote(header_path), " would replace one that mindc did not write"),
        "name another library with -o");
  }
  const std::string prefix = c_prefix(stem);
  const std::string header = c_header(model, prefix);
  std::optional<ElfImage> image;
  try {
    image.emplace(io::read_file(prebuilt).bytes);
    image->set_soname(file_name);
    image->set_prefix(prefix);
    image->make_room(serialized.size());
  } catch (const Error& error) {
    if (error.code != Code::kFileFormat) throw;
    fail(error.code, "the prebuilt library ", quote(prebuilt), " is damaged: ", error.what());
  }
  io::write_files_atomically(
      {{.path = path, .parts = {image->bytes(), serialized}, .executable = true},
       {.path = header_path, .parts = {header}}});
}

}  // namespace mind::cli
