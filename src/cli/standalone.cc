#include "cli/standalone.h"

#include <sys/auxv.h>

#include <cstdlib>

#include "cli/elf_image.h"
#include "io/bytes.h"

#include "io/file.h"
#include "io/outputs.h"
#include "model/own_model.h"

namespace mind::cli {
namespace {

constexpr std::string_view kElfMagic = "\177ELF";
constexpr std::string_view kTrailerMagic = "mindcexe";
constexpr uint64_t kLayoutVersion = 1;
// The model's offset and size, the layout's version, and the magic.
constexpr size_t kTrailerBytes = 3 * sizeof(uint64_t) + kTrailerMagic.size();

std::string real_path(const char* path) {
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(path, nullptr), std::free);
  return resolved ? resolved.get() : "";
}

// `strip` removes the trailer, and a library has none.
std::string_view find_model(std::string_view bytes) {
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

Model naming_file(const std::string& path, FunctionRef<Model()> open) {
  try {
    return open();
  } catch (const Error& error) {
    if (error.code != Code::kFileFormat) throw;
    throw_error(error.code, cat("cannot load ", quote(real_path(path.c_str())), ": ", error.what()),
                error.hint);
  }
}

}  // namespace

std::string own_executable() {
  // The link stays right even if a new build replaces the file while we start.
  constexpr char kLink[] = "/proc/self/exe";
  if (io::file_exists(kLink)) return kLink;
  const auto* started_as = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  return started_as != nullptr ? started_as : "";
}

std::string find_runner() {
  const std::string folder = io::folder_of(real_path(own_executable().c_str()));
  return folder + MIND_RUNNER_FROM_BIN;
}

void write_executable(const Model& model, const std::string& path, const std::string& cpu_runner) {
  io::check_output(path);
  io::check_extension(path, "an executable", {});
  const std::string serialized = model.serialize();
  const std::string runner = cat(cpu_runner, model.options().device == Device::kCuda ? "-cuda" : "",
                                 Model::holds_source(serialized) ? "-source" : "");
  if (!io::file_exists(runner)) {
    throw_error(Code::kFileAccess, cat("the runner ", quote(runner), " is missing"),
                "mindc needs it to build executables: install the two together");
  }
  std::optional<ElfImage> image;
  try {
    image.emplace(io::read_file(runner).bytes).make_room(serialized.size());
  } catch (const Error& error) {
    if (error.code != Code::kFileFormat) throw;
    fail(error.code, "the runner ", quote(runner), " is damaged: ", error.what());
  }
  const std::string trailer =
      io::pack(uint64_t{image->bytes().size()}, uint64_t{serialized.size()}, kLayoutVersion);
  io::write_file_atomically(path, {image->bytes(), serialized, trailer, kTrailerMagic},
                            /*executable=*/true);
}

bool is_executable_file(const std::string& path) { return io::file_starts_with(path, kElfMagic); }

Model read_executable(const std::string& path) {
  io::note_source(path);
  const io::FileBytes file = io::read_file(path);
  return naming_file(path, [&] { return Model::deserialize(find_model(file.bytes), file.owner); });
}

Model open_built_model() {
  return naming_file(own_executable(), [] { return open_own_model(); });
}

}  // namespace mind::cli
