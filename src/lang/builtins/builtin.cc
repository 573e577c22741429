#include "lang/builtins/builtin.h"

#include <unordered_map>

#include "lang/builtins/op_call.h"

namespace mind::lang {
namespace {

constexpr std::string_view kWithPrecedence =
    "Custom Tensor abs add all any arange argmax argmin argsort assert assert_eq astype atan "
    "attention avgpool2d backward batch_norm broadcast_to cast ceil clamp clip clone compile_error "
    "concat concatenate contiguous conv2d cos cross_entropy cumsum detach div dot dropout dtype "
    "enumerate erf exp expand_dims expm1 eye fast_exp flatten flip floor floor_div fma full "
    "full_like gather gelu grad gru index isfinite isinf isnan iter layer_norm leaky_relu len lerp "
    "linspace ln load log log1p log_softmax logsumexp lstm matmul max maximum maxpool2d mean min "
    "minimum mish mod mse mul ndim neg one_hot ones ones_like pad permute pow print println prod "
    "rand randint randn random_normal random_permutation random_uniform range rank reciprocal relu "
    "reshape rev rms_norm round rsqrt shape sigmoid sign silu sin size slice softmax softplus sort "
    "split sqrt square squeeze stack std step_by stop_gradient sub sum take_along_axis tan tanh "
    "tensor tile top_k transpose tril triu trunc unsqueeze value_and_grad var vjp vmap where zeros "
    "zeros_like zip ";

const Builtin* find_in(std::span<const Builtin> builtins, std::string_view name) {
  const auto found = std::ranges::find(builtins, name, &Builtin::name);
  return found == builtins.end() ? nullptr : &*found;
}

// The ops come first, so they hide the rows that they have taken in.
std::vector<Builtin> collect_builtins() {
  std::vector<Builtin> own;
  for (const auto group : {elementwise_builtins, make_builtins, shape_builtins, program_builtins,
                           transform_builtins, derivative_builtins, tree_builtins}) {
    own.insert(own.end(), group().begin(), group().end());
  }
  std::vector<Builtin> all;
  for (const auto family : ops::families()) {
    for (const ops::Schema& op : family().ops) {
      std::string_view names = op.names();
      const Builtin* row = find_in(own, names.substr(0, names.find('|')));
      Builtin builtin = row != nullptr ? *row : Builtin{};
      builtin.op = &op;
      if (builtin.stage == nullptr)
        builtin.stage = [](BuiltinCall& call) { return stage_op(call); };
      while (!names.empty()) {
        builtin.name = ops::take_until(names, '|');
        all.push_back(builtin);
      }
    }
  }
  all.insert(all.end(), own.begin(), own.end());
  return all;
}

struct Table {
  Table() {
    by_name.reserve(rows.size());
    for (const Builtin& row : rows) by_name.try_emplace(row.name, &row);
    for (std::string_view names = kWithPrecedence; !names.empty();) {
      by_name.at(ops::take_until(names, ' ')).has_precedence = true;
    }
  }

  struct Entry {
    explicit Entry(const Builtin* builtin) : row(builtin) {}
    const Builtin* row;
    bool has_precedence = false;
  };
  const std::vector<Builtin> rows = collect_builtins();
  std::unordered_map<std::string_view, Entry> by_name;
};

const Table& table() {
  // Never destroyed, since another thread may still be compiling as the process exits.
  static const auto* const kTable = new Table;
  return *kTable;
}

const Table::Entry* find_entry(std::string_view name) {
  const auto found = table().by_name.find(name);
  return found == table().by_name.end() ? nullptr : &found->second;
}

}  // namespace

const Builtin* find_builtin(std::string_view name) {
  const Table::Entry* entry = find_entry(name);
  return entry != nullptr ? entry->row : nullptr;
}

void for_each_builtin(FunctionRef<void(const Builtin&)> visit) {
  for (const Builtin& builtin : table().rows) visit(builtin);
}

bool has_precedence(std::string_view builtin_name) {
  const Table::Entry* entry = find_entry(builtin_name);
  return entry != nullptr && entry->has_precedence;
}

}  // namespace mind::lang
