#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "io/file.h"
#include "ir/source.h"
#include "model/signature.h"
#include "model/state.h"
#include "runtime/executable.h"
#include "runtime/executable_cache.h"

namespace mind {

struct Origin;
namespace onnx {
struct Initializer;
}

struct ModelOptions {
  CompileOptions compile = CompileOptions::release_safe();
  std::string entry;  // The function to run, if not the default.
  // As `fix_shape` takes them. An optional input that is named here becomes an input.
  std::vector<std::pair<std::string, std::vector<Dimension>>> shapes;
  std::vector<std::string> roots;  // More folders from which a program may load and import.
  std::vector<StatePair> state;    // For an ONNX model.
  // A stored model keeps its own level and checks, for callers who cannot choose them.
  bool keeps_stored_mode = false;
};

// What a run does with printed lines, and what it calls now and then: see `Runner`.
struct RunHooks {
  std::function<void(std::string_view)> on_print;
  std::function<void()> on_poll;
};

inline constexpr std::string_view kModelExtension = ".mindc";

// A model from any front end. It is compiled on first use, and `ExecutableCache` says when again.
// Copies share that cache, and any thread may call any method.
class Model {
 public:
  // A source file, or one that `save` wrote. Its imports and loaded tensors are found beside it.
  static Model load(const std::string& path, const ModelOptions& options = {},
                    PassLog* log = nullptr);
  // As `load` does for a file that `save` wrote. It takes over `contents`.
  static Model from_stored(const io::FileBytes& contents, const ModelOptions& options = {});
  // .mind text. `name` appears in messages, and imports are found in the working directory.
  static Model from_text(std::string text, const ModelOptions& options = {},
                         const std::string& name = "<source>");
  // An ONNX model that has no external data. It takes over `contents`.
  static Model from_onnx(io::FileBytes contents, const ModelOptions& options = {});
  // The graph may have symbols, each of which is a whole axis of some parameter, or is measured.
  static Model from_program(Program program, const std::vector<std::string>& input_names,
                            const CompileOptions& options = {}, std::vector<StateSpec> states = {});

  // All that the model needs, with a format version and a checksum. The bytes depend on no folder,
  // clock or machine. Of the options, `threads` and `isa` are not stored.
  std::string serialize() const;
  // Writes that to a file, atomically.
  void save(const std::string& path) const;
  // The model takes over `bytes`, so nothing else may read them afterwards. They should be 64-byte
  // aligned, and `owner` keeps them alive.
  static Model deserialize(std::string_view bytes, const std::shared_ptr<const void>& owner);

  // Whether what `serialize` gave needs a front end to open it.
  static bool holds_source(std::string_view bytes);

  const std::vector<InputSpec>& inputs() const;
  // Inputs that have a default value. They are constants until `with_inputs` names them.
  std::vector<InputSpec> optional_inputs() const;
  // Of an ONNX model.
  std::vector<onnx::Initializer> float_initializers() const;
  // The same model with these optional inputs, or those initializers, after its other inputs.
  Model with_inputs(const std::vector<std::string>& names) const;
  // The same model with these changes, as in `ModelOptions`.
  Model with_shape(const std::string& name, const std::vector<Dimension>& shape) const;
  Model with_state(List<StatePair> pairs) const;
  // With another graph in place of the one that `with_state_exposed().stage_open()` gives.
  Model with_program(Program program) const;
  std::span<const StateSpec> states() const;
  // A plain call starts from the initial state, and drops the next. In this model the states are
  // inputs after the others, and their next values are outputs before the others, in place where
  // the types allow.
  Model with_state_exposed() const;
  // Then each `run` takes the next draw, and what `stage` and `specialize` give takes the first.
  bool draws_random_numbers() const;
  // The u64 number of the draw is its last input.
  Model with_draw_as_input() const;
  void set_next_draw(uint64_t draw) const;
  // Two axes of one name then need not be equal.
  Model with_unnamed_axes() const;
  const OpenAxes& open_axes() const;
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
  // For no extents in particular: each open axis is a symbol. It fails with E2102 if staging needs
  // the value of one.
  Program stage_open() const;
  ExecutableCache::Statistics cache_statistics() const;

  std::vector<NamedTensor> run(List<Tensor> arguments, const RunHooks& hooks = {}) const;

 private:
  struct State;
  // `ports` are the source's inputs and then its states, with any shapes that the user has fixed.
  Model(const Origin& origin, std::shared_ptr<const Source> source, const CompileOptions& options,
        std::vector<InputSpec> ports, std::string shown_folder = {}, bool exposes_state = false);
  Program stage_source(List<Tensor> arguments) const;
  std::shared_ptr<const Specialization> find(List<Tensor> arguments, PassLog* log,
                                             List<const Segments*> rejected) const;

  static std::optional<Model> load_stored(const std::string& path, const ModelOptions& options);
  static Model load_source(const std::string& path, const ModelOptions& options, PassLog* log);
  static Model open(const Origin& origin, const std::string& shown_folder,
                    const ModelOptions& options);

  std::shared_ptr<State> state_;
};

}  // namespace mind
