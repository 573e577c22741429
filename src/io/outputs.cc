#include "io/outputs.h"

#include <algorithm>

#include "base/error.h"
#include "io/file.h"

namespace mind::io {
namespace {

constexpr std::string_view kFormatExtensions[] = {
    // Models and programs.
    ".mind", ".mindc", ".onnx", ".ort", ".pb", ".tflite", ".gguf", ".keras", ".mlir", ".py",
    ".ipynb", ".c", ".cc", ".cpp", ".cu", ".h", ".hpp",
    // Tensors and tables.
    ".npy", ".npz", ".safetensors", ".csv", ".tsv", ".idx", ".pt", ".pth", ".pkl", ".pickle", ".h5",
    ".hdf5", ".mat", ".parquet", ".xlsx",
    // Compiled code and archives.
    ".so", ".a", ".o", ".dll", ".dylib", ".wasm", ".gz", ".zip", ".tar",
    // Documents and pictures.
    ".json", ".html", ".htm", ".svg", ".dot", ".gv", ".png", ".jpg", ".jpeg", ".pdf"};

}  // namespace

void check_extension(const std::string& path, std::string_view what,
                     List<std::string_view> own_extensions) {
  const std::string extension = extension_of(path);
  if (std::ranges::count(kFormatExtensions, extension) == 0 ||
      std::ranges::count(own_extensions, extension) != 0) {
    return;
  }
  throw_error(Code::kFileAccess,
              cat("cannot write ", what, " to ", quote(path), ": ", extension,
                  " is the extension of another format"),
              own_extensions.empty() ? "leave the extension out"
                                     : cat("end the name with ", own_extensions[0]));
}

void check_output(const std::string& path) {
  if (is_source(path)) {
    throw_error(Code::kFileAccess,
                cat("the output ", quote(path), " would replace a source file of the model or of ",
                    "its inputs"),
                "choose another name");
  }
  check_can_write(path);
}

}  // namespace mind::io
