#pragma once

#include <chrono>
#include <map>
#include <optional>

#include "base/fork.h"
#include "io/loaded_file.h"
#include "io/tensor_file.h"
#include "lang/module.h"
#include "model/byte_stream.h"

namespace mind {

// The files that a model is made from. Each is read once and kept, so that later specialisations
// see the same contents, and so that a model with open shapes can be stored with all that it needs.
class ProjectFiles final : public lang::Files {
 public:
  // Reads from `folder`, which is empty or ends in a slash. A program may name files that lie under
  // that folder, the working folder or one of `roots`.
  ProjectFiles(std::string folder, const std::vector<std::string>& roots);
  // Knows only what `add_main` gives it.
  ProjectFiles() = default;
  // Knows only what `write` stored.
  explicit ProjectFiles(ByteReader& in);

  // The file that the user has named, wherever it lies.
  std::shared_ptr<io::LoadedFile> read_main(const std::string& path);
  void add_main(const std::string& path, io::FileBytes contents);

  // A data file that the ONNX model at `model_path` names. It must lie inside that model's folder.
  io::LoadedFile& read_external(const std::string& path, const std::string& model_path);
  std::string read_text(const std::string& path) override;
  Constant load_tensor(const std::string& path, const std::string& name,
                       const lang::LoadOptions& options) override;

  // Lets go of the tensors that were not asked for. A program whose shapes choose what it loads may
  // still ask for one, wherever the process has moved to, unless that file has changed.
  void finish_opening();

  // Without any absolute path. `onnx_path` is the main file if that is ONNX, and otherwise empty.
  void write(ByteWriter& out, const std::string& onnx_path) const;

 private:
  using PathAndName = std::pair<std::string, std::string>;

  std::shared_ptr<io::LoadedFile> read_once(const std::string& path,
                                            FunctionRef<io::FileBytes()> read);
  std::string on_disk(const std::string& path) const;
  std::string within_roots(const std::string& path) const;

  std::optional<std::string> folder_;
  std::vector<std::string> roots_;
  bool is_stored_ = false;
  mutable Mutex mutex_;
  std::map<std::string, std::shared_ptr<io::LoadedFile>> files_;
  // The options of `load` are the first one's name, and follow the tensor's name in the second.
  std::map<PathAndName, std::shared_ptr<io::TensorFile>> tensor_files_;
  std::map<PathAndName, Constant> used_tensors_;
  std::optional<std::chrono::system_clock::time_point> opened_at_;
};

}  // namespace mind
