#include "ops/einsum.h"

#include <algorithm>

#include "ops/indexing.h"
#include "ops/schema.h"
#include "ops/shape.h"
#include "ops/support.h"

namespace mind::ops {
namespace {

// A tensor with one label for each axis. The axes under an ellipsis have the labels 1, 2, ...
// counted from the last, which no letter has.
struct Term {
  Value value;
  std::string labels;
};

bool has(std::string_view labels, char label) { return labels.find(label) != std::string::npos; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

template <class Keep>
std::string only(std::string_view labels, const Keep& keep) {
  std::string kept;
  std::ranges::copy_if(labels, std::back_inserter(kept), keep);
  return kept;
}

std::string labels_of(std::string_view text, int ellipsis_axes) {
  const size_t dots = text.find("...");
  std::string labels(text);
  if (dots != std::string::npos) labels.erase(dots, 3);
  if (!std::ranges::all_of(labels, is_letter)) {
    fail(Code::kInvalidArgument, "einsum: ", quote(text), " is not letters and at most one ...");
  }
  for (int axis = 1; dots != std::string::npos && axis <= ellipsis_axes; ++axis) {
    labels.insert(dots, 1, static_cast<char>(axis));
  }
  return labels;
}

Value arranged(const Term& term, std::string_view order) {
  Dims permutation;
  for (const char label : order) permutation.push_back(static_cast<int>(term.labels.find(label)));
  return prim::transpose(term.value, permutation);
}

Term take_diagonals(Term term) {
  for (size_t i = 0; i < term.labels.size(); ++i) {
    const size_t twin = term.labels.find(term.labels[i], i + 1);
    if (twin == std::string::npos) continue;
    const Shape& shape = term.value.shape();
    const auto first = static_cast<int>(i);
    const int64_t extent = shape[first];
    if (!must_equal(shape[static_cast<int>(twin)], extent)) {
      fail(Code::kDimension, "einsum: the axes of ", shape, " that share a letter differ");
    }
    const Value paired = move_axis(term.value, static_cast<int>(twin), first + 1);
    term.value = slice_axis(flatten(paired, first, first + 1), first, {0, {}, extent + 1});
    term.labels.erase(twin, 1);
    return take_diagonals(term);
  }
  return term;
}

Value summand(Value x) { return x.dtype() == DType::kBool ? cast(x, DType::kI64) : widened(x); }

Term sum_all_but(Term term, std::string_view kept) {
  for (auto axis = static_cast<int>(term.labels.size()); axis-- > 0;) {
    if (has(kept, term.labels[axis])) continue;
    term.value = prim::reduce(ReduceKind::kSum, summand(term.value), axis, axis + 1);
    term.labels.erase(axis, 1);
  }
  return term;
}

Term contract(const Term& left, const Term& right, const std::string& kept) {
  const Term a = sum_all_but(left, kept + right.labels);
  const Term b = sum_all_but(right, kept + left.labels);
  const std::string batch =
      only(a.labels, [&](char c) { return has(b.labels, c) && has(kept, c); });
  const std::string inner = only(a.labels, [&](char c) { return !has(kept, c); });
  const std::string rows = only(a.labels, [&](char c) { return !has(b.labels, c); });
  const std::string columns = only(b.labels, [&](char c) { return !has(a.labels, c); });
  const Value x = summand(arranged(a, batch + rows + inner));
  const Value y = summand(arranged(b, batch + inner + columns));

  const auto outer = static_cast<int>(batch.size());
  const int x_split = outer + static_cast<int>(rows.size());
  const int y_split = outer + static_cast<int>(inner.size());
  const Shape depth =
      broadcast_shapes("einsum", x.shape().from(x_split), y.shape().range(outer, y_split));
  const auto matrices = [&](Value v, const Shape& down, const Shape& across) {
    const Shape leading = v.shape().range(0, outer);
    return prim::reshape(prim::broadcast(v, Shape(leading).append(down).append(across)),
                         Shape(leading).append(Shape{down.product(), across.product()}));
  };
  const Shape height = x.shape().range(outer, x_split);
  const Shape width = y.shape().from(y_split);
  const Value rows_of_x = matrices(x, height, depth);
  const Value columns_of_y = matrices(y, depth, width);
  const Value product =
      inner.empty() ? rows_of_x * columns_of_y : prim::matmul(rows_of_x, columns_of_y);
  return {prim::reshape(product, product.shape().range(0, outer).append(height).append(width)),
          batch + rows + columns};
}

}  // namespace

Value einsum(std::string_view equation, List<Value> operands) {
  const std::string text = only(equation, [](char c) { return c != ' '; });
  const size_t arrow = text.find("->");
  std::string_view inputs = std::string_view(text).substr(0, arrow);
  if (std::ranges::count(inputs, ',') + 1 != std::ssize(operands)) {
    fail(Code::kArity, "einsum: ", quote(equation), " does not take ", operands.size(), " tensors");
  }
  std::vector<Term> terms;
  std::string all;
  int ellipsis_axes = 0;
  for (const Value operand : operands) {
    expect_same_dtype("einsum", operands[0], operand);
    const std::string_view part = inputs.substr(0, inputs.find(','));
    inputs.remove_prefix(std::min(part.size() + 1, inputs.size()));
    const auto unnamed = static_cast<int>(operand.rank() - std::ranges::count_if(part, is_letter));
    const std::string labels = labels_of(part, unnamed);
    if (std::ssize(labels) != operand.rank()) {
      fail(Code::kRank, "einsum: ", quote(part), " does not fit ", operand.shape());
    }
    ellipsis_axes = std::max(ellipsis_axes, unnamed);
    all += labels;
    terms.push_back(take_diagonals({operand, labels}));
  }

  std::string once = only(all, [&](char c) { return is_letter(c) && all.find(c) == all.rfind(c); });
  std::ranges::sort(once);
  const std::string result =
      labels_of(arrow == std::string::npos ? "..." + once : text.substr(arrow + 2), ellipsis_axes);
  for (const char label : result) {
    if (!has(all, label) || result.find(label) != result.rfind(label)) {
      fail(Code::kInvalidArgument, "einsum: the result of ", quote(equation), " repeats ", label,
           ", or no operand has it");
    }
  }
  Term total = terms[0];
  size_t used = operands[0].rank();
  for (size_t i = 1; i < terms.size(); ++i) {
    used += operands[i].rank();
    total = contract(total, terms[i], result + all.substr(used));
  }
  return cast(arranged(sum_all_but(total, result), result), operands[0].dtype());
}

namespace {

constexpr Schema kOps[] = {
    define<einsum>("einsum(subscripts|equation: text, *arrays: tensors) -> total",
                   "Einstein summation in NumPy's notation, such as `\"bij,bjk->bik\"`. The "
                   "tensors are contracted from left to right."),
};

}  // namespace

Family einsum_family() { return {"Products", kOps}; }

}  // namespace mind::ops
