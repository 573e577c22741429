#include "lang/stage/interpreter.h"

namespace mind::lang {

// Null for a script.
const Syntax* Interpreter::find_entry() const {
  const std::string& wanted = job_.request.entry;
  const Syntax& block = *tree_.files[0]->block;
  for (const Syntax* node : block.children) {
    if (node->is_item() && node->kind == Syntax::kFunction &&
        node->text() == (wanted.empty() ? "main" : std::string_view(wanted)))
      return node;
  }
  if (wanted.empty()) return nullptr;
  report_.add(block.span, Code::kUndefinedName, cat("there is no function ", quote(wanted)),
              list_functions(tree_));
  throw GiveUp{};
}

std::string list_functions(const Tree& tree) {
  std::string names;
  for (const Syntax* node : tree.files[0]->block->children) {
    if (node->is_item() && node->kind == Syntax::kFunction)
      names += cat(names.empty() ? "its functions are " : ", ", node->text());
  }
  return names;
}

// A bare `main()` says how to run its file, so it counts only where it can be the run of the entry.
// Version 1 left out every bare call of the user's functions, except in a script.
bool Interpreter::is_left_out(const Syntax& statement, uint32_t file, bool is_script) const {
  if (is_script || statement.kind != Syntax::kCall) return false;
  const Syntax& callee = *statement.child(0);
  if (context.language_version < 2) return callee.kind != Syntax::kBuiltin;
  if (callee.kind != Syntax::kVariable || callee.text() != "main" || statement.children.size() > 1)
    return false;
  return file != 0 || entry_->text() != "main" || !entry_->members().empty();
}

// A script gives its last expression.
Object Interpreter::run_file(uint32_t file, bool is_script) {
  const Syntax& block = *tree_.files[file]->block;
  frame_ = file_frames_[file] = new_frame(block, nullptr);
  define_items(block);
  for (const Syntax* node : block.children) {
    if (node->is_constant())
      slot_of(node->pattern()).value =
          context.compound(Object::kDeferred, {.syntax = node, .frame = frame_});
  }
  for (const Syntax* node : block.children) {
    if (node->is_constant()) variable(node->pattern());
  }
  make_script_inputs(*tree_.files[file]);
  std::vector<Syntax*> kept;
  for (Syntax* node : block.children) {
    if (!node->is_item() && !node->is_constant() && !is_left_out(*node, file, is_script))
      kept.push_back(node);
  }
  const Syntax body{.kind = Syntax::kBlock,
                    .flags = is_script ? uint8_t{Syntax::kHasValue} : uint8_t{0},
                    .span = block.span,
                    .children = kept};
  statements(body, 0, true);
  set_exit(exit_code(kRunning));
  return frame_->slots[kResultSlot].value;
}

void Interpreter::add_outputs(const Object& result, const std::string& name, Values& values,
                              std::vector<std::string>& names) {
  if (result.is_unknown()) {
    MIND_CHECK(!report_.empty() || context.is_guessing());
    return;
  }
  if (result.is_numeric() && (result.kind != Object::kList || context.is_rectangular(result))) {
    values.push_back(context.settled(result));
    names.push_back(name.empty() ? "output" : name);
    return;
  }
  if (!result.has_parts()) {
    throw_error(Code::kTypeMismatch, cat("a program's result cannot be ", context.describe(result)),
                "give numbers and tensors, or structs and tuples of them; `print` shows text");
  }
  for (size_t i = 0; i < result.items().size(); ++i) {
    const bool is_record = result.kind == Object::kRecord;
    const std::string part =
        is_record ? std::string(result.compound->syntax->members()[i]->pattern().text()) : cat(i);
    // A struct's settings, such as the name of an activation, are not part of its data.
    if (is_record && (result.items()[i].kind == Object::kString || result.items()[i].is_callable()))
      continue;
    add_outputs(result.items()[i],
                !name.empty() ? cat(name, '.', part)
                : is_record   ? part
                              : "output" + part,
                values, names);
  }
}

void Interpreter::check_uncalled_functions() {
  checking_uncalled_ = true;
  context.scalar_inputs.clear();
  // A function is defined after those inside it, and checking it brings them to life.
  for (size_t id = definitions_.size(); id-- > 0;) {
    const Object function = definitions_[id].latest;
    if (function.kind != Object::kFunction || definitions_[id].was_called) continue;
    const Syntax& syntax = *function.compound->syntax;
    tentative_ = 0;
    recovering(syntax, [&] {
      const std::span<Argument> arguments = make_arguments(function);
      at(syntax);
      return call(function, arguments);
    });
  }
}

Program Interpreter::run() {
  Program program;
  try {
    const Syntax* entry = entry_ = find_entry();
    Object result;
    for (const uint32_t file : tree_.import_order)
      result = run_file(file, file == 0 && entry == nullptr);
    const Syntax& block = *tree_.files[0]->block;
    const Syntax& place = entry != nullptr         ? *entry
                          : block.children.empty() ? block
                                                   : *block.children.back();
    Values outputs;
    recovering(place, [&] {
      if (entry_result_) {
        result = *entry_result_;
      } else if (entry != nullptr) {
        const Object function = slot_of(*entry).value;
        const std::span<Argument> arguments = make_arguments(function);
        current_ = entry;
        context.builder.site = 0;
        result = call(function, arguments);
      }
      at(place);
      outputs = next_states();
      for (const StateSpec& state : state_specs_) program.output_names.push_back(state.input.name);
      add_outputs(result, "", outputs, program.output_names);
      return kNever;
    });
    if (report_.empty() && !context.is_guessing())
      program.graph = with_states_last(context.builder.finish(outputs));
    if (!job_.arguments) check_uncalled_functions();
  } catch (const GiveUp&) {
    program.graph = nullptr;
  }
  return program;
}

}  // namespace mind::lang
