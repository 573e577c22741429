#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "io/file.h"
#include "ir/source.h"
#include "runtime/executable.h"

namespace mind {

struct Origin;

struct ModelOptions {
  CompileOptions compile = CompileOptions::release_safe();
  std::string entry;  // The function to run, if not the default.
  // Inputs whose shapes are fixed. An optional input that is named here becomes an input.
  std::vector<std::pair<std::string, Shape>> shapes;
  std::vector<std::string> roots;  // More folders from which a program may load and import.
};

// A model compiled for one set of input shapes.
struct Specialization {
  std::shared_ptr<const Executable> executable;
  std::vector<std::string> output_names;
};

// A model from any front end. Each new set of input shapes is compiled on first use and kept in a
// bounded cache. Copies share that cache, and any thread may call any method.
class Model {
 public:
  // A source file. Its imports and loaded tensors are found beside it.
  static Model load(const std::string& path, const ModelOptions& options = {},
                    PassLog* log = nullptr);
  // .mind text. `name` appears in messages, and imports are found in the working directory.
  static Model from_text(std::string text, const ModelOptions& options = {},
                         const std::string& name = "<source>");
  // An ONNX model that has no external data. It takes over `contents`.
  static Model from_onnx(io::FileBytes contents, const ModelOptions& options = {});
  static Model from_program(Program program, const std::vector<std::string>& input_names,
                            const CompileOptions& options = {});

  // All that the model needs, with a format version and a checksum. The bytes depend on no folder,
  // clock or machine. Of the options, `threads` and `isa` are not stored.
  std::string serialize() const;
  // The model takes over `bytes`, so nothing else may read them afterwards. They should be 64-byte
  // aligned, and `owner` keeps them alive.
  static Model deserialize(std::string_view bytes, const std::shared_ptr<const void>& owner);

  const std::vector<InputSpec>& inputs() const;
  // Inputs that have a default value. They are constants until `with_inputs` names them.
  std::vector<InputSpec> optional_inputs() const;
  // The same model with these optional inputs after its other inputs.
  Model with_inputs(const std::vector<std::string>& names) const;
  std::optional<Outline> outline() const;
  std::vector<std::string> output_names() const;
  // That of the mindc which first stored it, or else this one's.
  int numerics_version() const;
  bool has_fixed_shapes() const;
  const CompileOptions& options() const;
  // The same model with other options, and a cache of its own.
  Model with_options(const CompileOptions& options) const;

  // Stand-ins for the inputs, with types but no elements, and each open dimension set to
  // `open_extent`. They suit `stage` and `specialize`.
  std::vector<Tensor> placeholders(int64_t open_extent = 1) const;

  // Both check the arguments against `inputs`, and fail with E6102. Neither runs anything.
  Program stage(List<Tensor> arguments) const;
  std::shared_ptr<const Specialization> specialize(List<Tensor> arguments,
                                                   PassLog* log = nullptr) const;
  size_t cache_size() const;

  std::vector<NamedTensor> run(List<Tensor> arguments) const;

 private:
  struct State;
  Model(const Origin& origin, std::shared_ptr<const Source> source, const CompileOptions& options);
  static Model open(const Origin& origin, const std::string& shown_folder,
                    const ModelOptions& options);

  std::shared_ptr<State> state_;
};

}  // namespace mind
