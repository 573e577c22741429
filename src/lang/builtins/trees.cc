#include "lang/builtins/trees.h"

#include "lang/builtins/op_call.h"
#include "lang/stage/arithmetic.h"

namespace mind::lang {
namespace {

bool is_tree(const Object& object) { return object.has_parts() && !object.is_number_list(); }

std::vector<Argument> as_arguments(List<Object> values) {
  std::vector<Argument> arguments(values.size());
  for (size_t i = 0; i < values.size(); ++i) arguments[i].value = values[i];
  return arguments;
}

std::vector<Object> leaves_of(Context& context, const Object& tree) {
  std::vector<Object> leaves;
  context.map_leaves(tree, [&](const Object& leaf) {
    if (leaf.is_numeric()) leaves.push_back(leaf);
    return leaf;
  });
  return leaves;
}

Object tree_map(BuiltinCall& call) {
  if (!call.first().is_callable()) call.fail_argument("f", "a function");
  if (call.rest().empty()) fail(Code::kArity, "`tree_map` needs a struct or a tuple to map over");
  std::vector<Object> trees;
  for (const Argument& argument : call.rest()) trees.push_back(argument.value);
  return map_trees(call, trees, [&](List<Object> leaves) {
    return call.interpreter.call(call.first(), as_arguments(leaves));
  });
}

Object tree_leaves(BuiltinCall& call) {
  return call.context.compound_of(Object::kTuple, leaves_of(call.context, call.first()));
}

// Of a struct, it is the sum of its fields' sums, in their order.
Object sum(BuiltinCall& call) {
  if (call.first().kind != Object::kRecord && call.first().kind != Object::kTuple)
    return stage_op(call);
  if (call.has("axis") || call.has("keepdims"))
    fail(Code::kInvalidArgument, "`sum` of a struct or a tuple takes no axis");
  Context& context = call.context;
  const Object itself = context.compound(Object::kBuiltin, {.builtin = find_builtin("sum")});
  std::optional<Object> total;
  for (const Object& leaf : leaves_of(context, call.first())) {
    const bool is_total = context.is_scalar(leaf) && leaf.dtype != DType::kBool;
    const Object part = is_total ? leaf : call.interpreter.call(itself, as_arguments({leaf}));
    total = total ? binary(context, Operator::kAdd, *total, part) : part;
  }
  if (!total) call.fail_argument("x", "something that holds numbers");
  return *total;
}

constexpr Builtin kBuiltins[] = {
    {"tree_map", "f trees...", tree_map},
    {"tree_leaves", "tree", tree_leaves},
    {"sum", {}, sum},
};

}  // namespace

Object map_trees(BuiltinCall& call, List<Object> trees, FunctionRef<Object(List<Object>)> change) {
  const auto found = std::ranges::find_if(trees, is_tree);
  if (found == trees.end()) return trees[0].kind == Object::kString ? trees[0] : change(trees);
  const Object model = *found;
  Context& context = call.context;
  const auto is_alike = [&](const Object& tree) {
    return tree.kind == model.kind && tree.compound->syntax == model.compound->syntax &&
           tree.items().size() == model.items().size();
  };
  for (const Object& tree : trees) {
    if (is_alike(tree) || (tree.is_numeric() && !is_tree(tree))) continue;
    fail(Code::kTypeMismatch, '`', call.name(), "` takes things that are built alike, not ",
         context.describe(model), " and ", context.describe(tree));
  }
  const std::span<Object> items = context.new_items(model.items().size());
  std::vector<Object> parts(trees.size());
  for (size_t i = 0; i < items.size(); ++i) {
    for (size_t k = 0; k < trees.size(); ++k)
      parts[k] = is_alike(trees[k]) ? trees[k].items()[i] : trees[k];
    items[i] = map_trees(call, parts, change);
  }
  return context.with_items(model, items);
}

std::span<const Builtin> tree_builtins() { return kBuiltins; }

}  // namespace mind::lang
