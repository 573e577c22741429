// Runs a program at compile time. What depends on its inputs is staged into a graph, and calls are
// inlined. A mistake is reported and gives poison, so that the run can go on.
#pragma once

#include <list>
#include <utility>

#include "ir/source.h"
#include "lang/module.h"
#include "lang/report.h"
#include "lang/stack_guard.h"
#include "lang/stage/context.h"
#include "lang/stage/indexing.h"

namespace mind::lang {

struct Slot {
  Object value;
  uint32_t region = 0;  // How many run-time branches and loops were open when it was last set.
  uint32_t state = 0;   // If it holds a state: 1 + its number.
};

// The variables of one call. It stays in the arena, for the closures that were made in it.
struct Frame {
  std::span<Slot> slots;
  Frame* parent = nullptr;
  const Syntax* definition = nullptr;
  int open_loops = 0;
};

struct Argument {
  Object value;
  const Name* label = nullptr;
  const Syntax* syntax = nullptr;  // For a message's place; it may be null.
};

// What an annotation says about a tensor that a builtin is about to make.
struct Expectation {
  std::optional<DType> dtype;
  std::optional<Shape> shape;
};

// One run of the interpreter: a check, with symbols for the open dimensions, or a specialisation.
struct Job {
  const Tree& tree;
  const ModuleRequest& request;
  const std::vector<size_t>& constant_inputs;  // Those that decide shapes.
  std::optional<List<Tensor>> arguments;       // None for a check.
  size_t input_count = 0;                      // The arguments after these are the states.
};

// Sets a variable until the end of the scope.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, T value)
      : variable_(variable), outer_(std::exchange(variable, std::move(value))) {}
  ~Scoped() { variable_ = outer_; }
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;

 private:
  T& variable_;
  T outer_;
};

class Interpreter {
 public:
  Interpreter(const Job& job, Report& report, const StackGuard& stack);

  // entry.cc. `run` gives a graph if nothing was reported and nothing was guessed.
  Program run();
  const std::vector<InputSpec>& inputs() const { return inputs_; }
  const std::vector<StateSpec>& state_specs() const { return state_specs_; }

  // calls.cc: what builtins use.
  Object call(const Object& callee, List<Argument> arguments,
              const Expectation* expectation = nullptr);
  // The argument as the parameter's annotation makes it, if the callee has one.
  Object as_parameter(const Object& callee, size_t position, const Object& argument);
  // Differs from call to call, and from one trip of a loop or one row of a `vmap` to the next.
  Value next_random_key();
  Object call_for_row(const Object& callee, List<Argument> arguments, Value row);
  // For a function that is staged apart and then rewritten, so that it cannot change a state.
  Object call_transformed(const Object& callee, List<Argument> arguments);
  Constant load(std::string_view path, std::string_view name, const LoadOptions& options);
  // Whether a specialisation might leave out the code that is being staged.
  bool might_not_be_reached() const {
    return checking_uncalled_ || tentative_ > 0 || (saw_undecided_ && region_ > 0);
  }
  void note_dead_end() { ++dead_ends_; }
  // An assertion on symbols may rule out what would be a mistake in the rest of the function.
  void doubt_the_rest() { ++tentative_; }

  Context context;

 private:
  struct GiveUp {};
  // How a frame is being left. Slot kExitSlot holds one, as a number or as a run-time i32.
  enum Exit : uint8_t { kRunning, kContinued, kBroke, kReturned };
  struct Change {
    Slot* slot;
    Slot before;
  };
  struct Definition {
    int active_calls = 0;
    bool was_called = false;
    Object latest;
  };
  // The places that led to the code that is being staged.
  struct Caller {
    const Caller* outer = nullptr;
    const Syntax* call = nullptr;
    SiteId site = 0;
    NameId function = 0;
    int depth = 0;
  };
  // What a type is matched against, for messages.
  struct Subject {
    enum Role : uint8_t { kVariable, kParameter, kField, kResult, kValue } role;
    const Syntax* name = nullptr;
    const Syntax* owner = nullptr;
  };
  // What one run of a `state` statement declares.
  struct State {
    Slot slot;
    const Syntax* declaration;
    Object before;  // Made of parameters.
  };
  class RegionScope;

  // interpreter.cc
  Object evaluate(const Syntax& node, const Expectation* expectation = nullptr);
  Object evaluate_as(const Syntax& node, const Syntax* type);
  Object dispatch(const Syntax& node, const Expectation* expectation);
  // Runs `work`, and turns a mistake into a report at `node` and poison.
  Object recovering(const Syntax& node, FunctionRef<Object()> work);
  void report(const Syntax& node, const Error& error);
  Symbols::Counts question_counts() const;
  bool may_be_wrong_guess(Code code, const Symbols::Counts& before) const;
  [[noreturn]] void give_up(const Syntax& node, const std::string& message, std::string hint = {});
  void spend(const Syntax& node, int64_t steps);
  void at(const Syntax& node);
  Frame* new_frame(const Syntax& definition, Frame* parent);
  Slot& own_slot(const Syntax& variable);
  // The same, or the slot of the state that the variable names.
  Slot& slot_of(const Syntax& variable);
  Object variable(const Syntax& node);
  Object sequence(const Syntax& node, Object::Kind kind);
  Object repeated(const Syntax& node);
  Object range(const Syntax& node);
  Object operation(const Syntax& node);
  const Syntax& evaluate_path(const Syntax& node, std::span<const Selector>& path);
  Object selection(const Syntax& node);

  // statements.cc
  void define_items(const Syntax& block);
  Object function_object(const Syntax& node);
  void check_device(const Syntax& block);
  Object block(const Syntax& node, bool returns);
  Object statements(const Syntax& block, size_t first, bool returns);
  const Syntax* result_type() const;
  void finish(const Syntax& node, const Object& result);
  Object traceable(const Syntax& variable, const Object& value);
  void bind(const Syntax& pattern, Object value);
  Object let(const Syntax& node);
  Object assign(const Syntax& node);
  void store(const Syntax& assignment, const Syntax& place, Object value);
  void set(Slot& slot, const Object& value);

  // branches.cc
  static Object exit_code(Exit exit) {
    return Object::number({DType::kI32, static_cast<uint64_t>(exit)});
  }
  Object exit() const { return frame_->slots[kExitSlot].value; }
  bool exit_is(Exit code) const {
    return exit().kind == Object::kNumber && exit().bits == static_cast<uint64_t>(code);
  }
  void set_exit(const Object& code) { set(frame_->slots[kExitSlot], code); }
  // Runs `work` unless the frame is being left, which may be known only at run time.
  Object unless_left(const Syntax& node, FunctionRef<Object()> work);
  Object condition(const Syntax& node);
  Object choose(const Syntax& node, const Object& condition, FunctionRef<Object()> taken,
                FunctionRef<Object()> otherwise);
  Object branch(const Syntax& node, Value condition, FunctionRef<Object()> taken,
                FunctionRef<Object()> otherwise);
  Object if_expression(const Syntax& node);
  Object short_circuit(const Syntax& node);

  // loops.cc
  void for_loop(const Syntax& node);
  void counted_loop(const Syntax& node, const Object& range,
                    FunctionRef<Object(const Object&)> item);
  void unrolled_loop(const Syntax& node, const Object& items);
  void while_loop(const Syntax& node);
  void stage_loop(const Syntax& node, Value trips, Value go, FunctionRef<void(Value)> enter,
                  FunctionRef<Object()> go_on);
  Object run_trip(const Syntax& node, FunctionRef<Object()> go_on);
  void end_exit(Exit code);

  // calls.cc
  std::span<Argument> evaluate_arguments(std::span<Syntax* const> nodes);
  Object call_expression(const Syntax& node, const Expectation* expectation);
  Object method_of(const Syntax& node, std::span<Argument>& arguments);
  Object call_function(const Object& function, List<Argument> arguments);
  void bind_parameters(const Syntax& function, std::span<Argument> arguments);
  std::span<Argument> in_order(const Syntax& definition, List<Argument> arguments);
  Object record_expression(const Syntax& node);
  Object make_record(const Object& type, std::span<Argument> fields);
  void conform_members(const Syntax& definition, std::span<Argument> members);

  // types.cc
  Object conform(const Object& value, const Syntax& type, const Subject& subject);
  Object conform_tensor(const Object& value, const Syntax& type, const Subject& subject);
  Object conform_array(const Object& value, const Syntax& type, const Subject& subject);
  Object conform_named(const Object& value, const Syntax& type, const Subject& subject);
  bool match_extent(const Syntax* dimension, Dim extent);
  std::optional<Dim> extent_of(const Syntax* dimension);
  std::optional<DType> dtype_of(const Syntax& node);
  std::optional<Shape> shape_of(const Syntax& tensor_type);
  bool has_unset_name(const Syntax& node);
  void set_symbols(const Syntax* type, const Object& value, bool only_unset);
  Object cast_expression(const Syntax& node);
  std::string describe_type(const Syntax& type);
  [[noreturn]] void fail_to_conform(Code code, const Object& value, const Syntax& type,
                                    const Subject& subject, std::string hint = {});

  // inputs.cc
  struct InputScope;
  std::span<Argument> make_arguments(const Object& function);
  void count_structs(const Syntax* type, InputScope& scope, int depth);
  Object make_input(const Syntax& type, const std::string& name, InputScope& scope);
  Object make_parameter(const InputSpec& spec, const TensorType& type, size_t position);
  Object make_record_input(const Object& type, const std::string& name, InputScope& scope);
  Object make_tensor_input(DType dtype, std::span<Syntax* const> dimensions,
                           const std::string& name, InputScope& scope);
  Dimension open_dimension(const Syntax* dimension, Dim& extent, InputScope& scope);
  void bind_symbols(const Syntax& dimension, InputScope& scope);
  Dim add_symbol(std::string name, bool is_distinct);
  void make_script_inputs(const SourceFile& file);

  // state.cc
  void declare_state(const Syntax& node, const Object& initial);
  Object make_state(const std::string& name, Value initial);
  Values next_states();
  GraphPtr with_states_last(const GraphPtr& graph) const;

  // entry.cc
  const Syntax* find_entry() const;
  bool is_left_out(const Syntax& statement, uint32_t file, bool is_script) const;
  Object run_file(uint32_t file, bool is_script);
  void add_outputs(const Object& result, const std::string& name, Values& values,
                   std::vector<std::string>& names);
  void check_uncalled_functions();

  const Job& job_;
  const Tree& tree_;
  Report& report_;
  const StackGuard& stack_;
  std::vector<InputSpec> inputs_;
  std::list<State> states_;
  std::vector<StateSpec> state_specs_;    // One for each tensor in the states.
  std::vector<size_t> state_parameters_;  // Their positions among the graph's, as it is staged.
  int open_transforms_ = 0;
  std::vector<Frame*> file_frames_;
  std::vector<Definition> definitions_;
  Frame* frame_ = nullptr;
  const Caller* caller_;
  Caller outermost_;
  const Syntax* current_ = nullptr;  // The operation that is being staged.
  std::vector<Change> changes_;      // What the open regions must undo.
  Values open_conditions_;
  Values loop_indices_;                 // With the rows of the open `vmap`s.
  const Syntax* entry_ = nullptr;       // Null for a script.
  std::optional<Object> entry_result_;  // If the top-level statements have run the entry.
  uint32_t region_ = 0;
  int64_t steps_ = 0;
  uint64_t random_calls_ = 0;
  bool skipped_extent_ = false;

  // A check meets conditions that only a specialisation can decide.
  int tentative_ = 0;
  int dead_ends_ = 0;
  bool saw_undecided_ = false;
  bool checking_uncalled_ = false;
};

// Code that is staged for a run-time branch or loop. At its end, its nodes are retired and its
// assignments are undone.
class Interpreter::RegionScope {
 public:
  RegionScope(Interpreter& interpreter, const Syntax& node);
  ~RegionScope();
  RegionScope(const RegionScope&) = delete;
  RegionScope& operator=(const RegionScope&) = delete;

  // Undoes the assignments so far, and gives each slot with the value that it had reached.
  std::vector<std::pair<Slot*, Object>> take_changes();

  const NodeId first;

 private:
  void undo();

  Interpreter& interpreter_;
  size_t first_change_;
  size_t condition_count_;
  size_t index_count_;
};

// "its functions are f, g", or nothing if the main file has none.
std::string list_functions(const Tree& tree);

}  // namespace mind::lang
