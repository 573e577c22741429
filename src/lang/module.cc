#include "lang/module.h"

#include "base/float_mode.h"
#include "lang/loader.h"
#include "lang/stage/interpreter.h"

namespace mind::lang {
namespace {

class Module : public Source {
 public:
  Module(ModuleRequest request, const StackGuard& stack) : request_(std::move(request)) {
    const DefaultFloatMode float_mode;
    Report wrong_names;
    load_program(request_, tree_, wrong_names, stack);
    while (true) {
      try {
        check(wrong_names, stack);
        return;
      } catch (const NeedsConstantInputs& needs) {
        constant_inputs_.insert(constant_inputs_.end(), needs.inputs.begin(), needs.inputs.end());
      }
    }
  }

  const std::vector<InputSpec>& inputs() const override { return inputs_; }
  std::span<const StateSpec> states() const override { return states_; }

  Program stage(List<Tensor> arguments) const override {
    require_something_to_run();
    if (fixed_.graph != nullptr) return fixed_;
    Program program;
    run_with_enough_stack([&](const StackGuard& stack) {
      const DefaultFloatMode float_mode;
      Report report;
      const Job job{tree_, request_, constant_inputs_, arguments, inputs_.size()};
      program = Interpreter(job, report, stack).run();
      report.throw_if_any(tree_);
    });
    MIND_CHECK(program.graph != nullptr);
    return program;
  }

 private:
  // A file of definitions can be checked and imported, but running it would do nothing.
  void require_something_to_run() const {
    const Syntax& block = *tree_.files[0]->block;
    const auto runs = [](const Syntax* node) {
      return node->is_item() ? node->kind == Syntax::kFunction && node->text() == "main"
                             : !node->is_constant();
    };
    if (!request_.entry.empty() || std::ranges::any_of(block.children, runs)) return;
    const std::string functions = list_functions(tree_);
    Report report;
    report.add(block.span, Code::kUndefinedName,
               "the file has no `main` and no top-level statements",
               functions.empty() ? "" : "choose a function with --func; " + functions);
    report.throw_if_any(tree_);
  }

  void check(Report report, const StackGuard& stack) {
    const Job job{tree_, request_, constant_inputs_};
    Interpreter interpreter(job, report, stack);
    fixed_ = interpreter.run();
    inputs_ = interpreter.inputs();
    states_ = interpreter.state_specs();
    report.throw_if_any(tree_);
  }

  ModuleRequest request_;
  Tree tree_;
  std::vector<size_t> constant_inputs_;
  std::vector<InputSpec> inputs_;
  std::vector<StateSpec> states_;
  Program fixed_;  // It has a graph if no dimension is open.
};

}  // namespace

std::shared_ptr<const Source> open_module(const ModuleRequest& request) {
  std::shared_ptr<const Source> module;
  run_with_enough_stack(
      [&](const StackGuard& stack) { module = std::make_shared<Module>(request, stack); });
  return module;
}

}  // namespace mind::lang
