#include "ir/primitives.h"
#include "lang/stage/arithmetic.h"
#include "lang/stage/interpreter.h"
#include "lang/syntax/number_literal.h"
#include "lang/syntax/prefetch.h"

namespace mind::lang {

Object Interpreter::function_object(const Syntax& node) {
  Frame* frame = frame_;
  if (node.has(Syntax::kMoves)) {
    frame = new_frame(*frame_->definition, frame_->parent);
    std::ranges::copy(frame_->slots, frame->slots.begin());
  }
  const Object object =
      context.compound(node.kind == Syntax::kFunction ? Object::kFunction : Object::kType,
                       {.syntax = &node, .frame = frame});
  definitions_[node.frame.id].latest = object;
  return object;
}

void Interpreter::define_items(const Syntax& block) {
  if (!block.has(Syntax::kHasItems)) return;
  for (const Syntax* node : block.children) {
    if (node->is_item() && node->kind != Syntax::kImport)
      slot_of(*node) = {function_object(*node), region_};
  }
}

// The whole model runs on its target, so `on(device) { ... }` is honoured only if it names that.
// Version 1 ignored the device.
void Interpreter::check_device(const Syntax& block) {
  if (context.language_version < 2 || might_not_be_reached()) return;
  std::string device;
  for (const char letter : block.text()) {
    if (is_letter(letter) || is_digit(letter)) device += static_cast<char>(letter | 32);
  }
  if (device.ends_with('0')) device.pop_back();
  const bool is_gpu = device == "gpu" || device == "cuda";
  const auto refuse = [&](const std::string& message, std::string hint) {
    report(block, Error(Code::kBackendUnavailable, message, std::move(hint)));
  };
  if (!is_gpu && device != "cpu") {
    refuse(cat("there is no device ", quote(block.text())),
           "the devices are `cpu` and `gpu0`, which is the first in CUDA_VISIBLE_DEVICES");
  } else if (is_gpu && !job_.request.targets_gpu) {
    refuse("this block is for a GPU, but the model is compiled for the CPU",
           "compile with --target=cuda, or remove the `on(...)`");
  } else if (!is_gpu && job_.request.targets_gpu) {
    refuse("this block is for the CPU, but the model is compiled for a GPU",
           "the whole model runs on one device; remove the `on(...)`");
  }
}

// With `returns`, the block is a function's body and its value is the result.
Object Interpreter::block(const Syntax& node, bool returns) {
  if (node.name != nullptr) check_device(node);
  define_items(node);
  return statements(node, 0, returns);
}

Object Interpreter::statements(const Syntax& block, size_t first, bool returns) {
  Object value = Object::unit();
  const Syntax* last = &block;
  for (size_t i = first; i < block.children.size(); ++i) {
    prefetch_statement_after(block, i);
    const Syntax& node = *block.child(i);
    if (node.is_item()) continue;
    if (!exit_is(kRunning)) return unless_left(node, [&] { return statements(block, i, returns); });
    value = evaluate_as(node, returns && i + 1 == block.children.size() ? result_type() : nullptr);
    last = &node;
    if (value.kind == Object::kNever) return value;
  }
  if (!block.has(Syntax::kHasValue)) value = Object::unit();
  if (returns) finish(*last, value);
  return exit().kind == Object::kNumber && !exit_is(kRunning) ? kNever : value;
}

const Syntax* Interpreter::result_type() const {
  return frame_->definition->kind == Syntax::kFunction ? frame_->definition->type() : nullptr;
}

void Interpreter::finish(const Syntax& node, const Object& result) {
  unless_left(node, [&] {
    const Syntax& function = *frame_->definition;
    const Syntax* type = result_type();
    const auto conformed = [&] {
      return conform(result, *type, {Subject::kResult, nullptr, &function});
    };
    set(frame_->slots[kResultSlot], type != nullptr ? recovering(node, conformed) : result);
    set_exit(exit_code(kReturned));
    return kNever;
  });
}

// `backward` can reach a variable only if it has a node of its own. A plain number has none, and
// branches and loops get their own copies of a bare constant.
Object Interpreter::traceable(const Syntax& variable, const Object& value) {
  if (!tree_.has_gradient_targets) return value;
  return context.map_leaves(value, [&](const Object& leaf) {
    if (!leaf.is_numeric() || !is_float(leaf.typing().dtype)) return leaf;
    if (leaf.kind == Object::kList && leaf.items().empty()) return leaf;
    if (leaf.kind != Object::kTensor && !variable.name->is_gradient_target) return leaf;
    const Value tensor = context.held(leaf);
    const bool is_bare = tensor.node().op == Op::kLiteral || tensor.node().op == Op::kConstant;
    return Context::tensor(is_bare ? prim::identity(tensor) : tensor, leaf.adapts);
  });
}

void Interpreter::bind(const Syntax& pattern, Object value) {
  stack_.check();
  if (pattern.kind == Syntax::kVariable) {
    own_slot(pattern) = {traceable(pattern, value), region_};
    return;
  }
  const bool is_record = pattern.kind == Syntax::kRecord;
  const auto parts = pattern.children.subspan(is_record ? 1 : 0);
  value = recovering(pattern, [&] {
    if (value.is_unknown()) return value;
    if (is_record) return conform(value, *pattern.child(0), {Subject::kValue});
    if (length_of(context, value) == std::ssize(parts)) return value;
    fail(Code::kTypeMismatch, "the pattern has ", counted(parts.size(), "part"),
         ", but the value is ", context.describe(value));
  });
  for (size_t i = 0; i < parts.size(); ++i) {
    const Syntax& part = *parts[i];
    if (!is_record) {
      bind(part, item_at(context, value, Object::integer(static_cast<int64_t>(i))));
    } else if (part.kind == Syntax::kLabeled) {
      const Selector field{part.name};
      bind(*part.child(0), recovering(part, [&] { return select(context, value, {&field, 1}); }));
    }
  }
}

Object Interpreter::let(const Syntax& node) {
  if (node.body() == nullptr) {
    bind(node.pattern(), {});
    return Object::unit();
  }
  set_symbols(node.type(), {}, false);
  Object value = evaluate_as(*node.body(), node.type());
  if (node.type() != nullptr || node.pattern().kind != Syntax::kVariable) at(node);
  if (node.type() != nullptr) {
    value = recovering(node, [&] {
      return conform(value, *node.type(), {Subject::kVariable, &node.pattern()});
    });
    set_symbols(node.type(), kPoison, true);
  }
  node.has(Syntax::kState) ? declare_state(node, value) : bind(node.pattern(), value);
  return value.kind == Object::kNever ? value : Object::unit();
}

void Interpreter::set(Slot& slot, const Object& value) {
  if (slot.region < region_) changes_.push_back({&slot, slot});
  slot = {value, region_, slot.state};
}

void Interpreter::store(const Syntax& assignment, const Syntax& place, Object value) {
  if (place.kind == Syntax::kTuple) {
    if (!value.is_unknown() && length_of(context, value) != std::ssize(place.children)) {
      fail(Code::kTypeMismatch, "cannot assign ", context.describe(value), " to ",
           counted(place.children.size(), "place"));
    }
    for (int64_t i = 0; i < std::ssize(place.children); ++i) {
      store(assignment, *place.child(i), item_at(context, value, Object::integer(i)));
    }
    return;
  }
  std::span<const Selector> path;
  const Syntax& root = evaluate_path(place, path);
  if (root.kind != Syntax::kVariable) return;
  unless_left(assignment, [&] {
    at(assignment);
    if (assignment.op != Operator::kNone)
      value = binary(context, assignment.op, select(context, variable(root), path), value);
    if (slot_of(root).state != 0 && open_transforms_ > 0)
      fail(Code::kImmutable, "the state `", root.text(),
           "` cannot change inside a `vmap`, `jvp`, `jacobian` or `custom_vjp`");
    const Object old = path.empty() ? slot_of(root).value : variable(root);
    const auto checked = [&](const Object& record) {
      const auto fields = context.new_items<Argument>(record.items().size());
      std::ranges::transform(record.items(), fields.begin(),
                             [](const Object& field) { return Argument{field}; });
      return make_record(record, fields);
    };
    spend(assignment, old.has_parts() && !path.empty() ? std::ssize(old.items()) / 2 : 0);
    const Syntax* type = assignment.child(2);
    const Object stored = type != nullptr ? conform(value, *type, {Subject::kVariable, &root})
                                          : replace(context, old, path, value, checked);
    set(slot_of(root), traceable(root, stored));
    return kNever;
  });
}

Object Interpreter::assign(const Syntax& node) {
  const Object value =
      evaluate_as(*node.child(1), node.op == Operator::kNone ? node.child(2) : nullptr);
  if (value.kind == Object::kNever) return value;
  store(node, *node.child(0), value);
  return Object::unit();
}

}  // namespace mind::lang
