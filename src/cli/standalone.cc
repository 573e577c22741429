#include "cli/standalone.h"

#include "cli/elf_image.h"
#include "cli/pe_image.h"
#include "io/bytes.h"
#include "io/file.h"
#include "io/outputs.h"
#include "model/own_model.h"
#include "os/files.h"
#include "os/process.h"

namespace mind::cli {
namespace {

constexpr std::string_view kElfMagic = "\177ELF";
constexpr std::string_view kTrailerMagic = "mindcexe";
constexpr uint64_t kLayoutVersion = 1;
// The model's offset and size, the layout's version, and the magic.
constexpr size_t kTrailerBytes = 3 * sizeof(uint64_t) + kTrailerMagic.size();

// `strip` removes the trailer, and a library has none.
std::string_view find_model(std::string_view bytes) {
  if (bytes.starts_with(kPeMagic)) return last_section(bytes);
  if (bytes.size() < kTrailerBytes || !bytes.ends_with(kTrailerMagic)) return last_segment(bytes);
  const size_t end = bytes.size() - kTrailerBytes;
  io::ByteReader trailer(bytes, end);
  const auto offset = trailer.read<uint64_t>();
  const auto size = trailer.read<uint64_t>();
  if (const auto layout = trailer.read<uint64_t>(); layout != kLayoutVersion) {
    fail(Code::kFileFormat, "it is damaged, or its layout (version ", layout,
         ") is newer than this mindc");
  }
  if (offset > end || size != end - offset || offset % kAlignment != 0) {
    fail(Code::kFileFormat, "it is damaged: the model is not where the trailer says");
  }
  return bytes.substr(offset, size);
}

std::string read_runner(const std::string& path, FunctionRef<std::string(std::string_view)> adapt,
                        const char* how_to_get) {
  if (!io::file_exists(path))
    throw_error(Code::kFileAccess, cat("the runner ", quote(path), " is missing"), how_to_get);
  try {
    return adapt(io::read_file(path).bytes);
  } catch (const Error& error) {
    if (error.code != Code::kFileFormat) throw;
    fail(error.code, "the runner ", quote(path), " is damaged: ", error.what());
  }
}

}  // namespace

std::string find_runner() {
  const std::string folder = io::folder_of(os::real_path(os::own_executable()));
  return folder + MIND_RUNNER_FROM_BIN;
}

void write_executable(const Model& model, const std::string& path, const std::string& cpu_runner) {
  io::check_output(path);
  io::check_extension(path, "an executable", {});
  const std::string serialized = model.serialize();
  const std::string runner = cat(cpu_runner, model.options().device == Device::kCuda ? "-cuda" : "",
                                 Model::holds_source(serialized) ? "-source" : "");
  const auto make_room = [&](std::string_view bytes) {
    ElfImage image(bytes);
    image.make_room(serialized.size());
    return image.bytes();
  };
  const std::string image = read_runner(
      runner, make_room, "mindc needs it to build executables: install the two together");
  const std::string trailer =
      io::pack(uint64_t{image.size()}, uint64_t{serialized.size()}, kLayoutVersion);
  io::write_file_atomically(path, {image, serialized, trailer, kTrailerMagic}, /*executable=*/true);
}

void write_windows_executable(std::string_view serialized, const std::string& path,
                              const std::string& cpu_runner) {
  io::check_output(path);
  io::check_extension(path, "an executable", {".exe"});
  const std::string image = read_runner(
      cpu_runner + "-windows.exe",
      [&](std::string_view bytes) { return with_last_section(bytes, serialized.size()); },
      "released wheels have it, and in a checkout ./dev platform windows builds it");
  io::write_file_atomically(
      path, {image, serialized, std::string(section_padding(serialized.size()), '\0')},
      /*executable=*/true);
}

bool is_executable_file(const std::string& path) {
  return io::file_starts_with(path, kElfMagic) || io::file_starts_with(path, kPeMagic);
}

Model read_executable(const std::string& path) {
  io::note_source(path);
  const io::FileBytes file = io::read_file(path);
  return naming_file(path, [&] { return Model::deserialize(find_model(file.bytes), file.owner); });
}

}  // namespace mind::cli
