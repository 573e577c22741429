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

// The multiplications that contracting two terms takes. A row's bits must not depend on how many
// rows there are, so the axes that may hold a batch count as fixed numbers.
Dim cost_of(const Term& a, const Term& b, std::string_view result) {
  constexpr int64_t kUsualRows = 64;
  constexpr double kMostCost = 0x1p60;
  const std::string named = only(result, is_letter);
  Dim cost = 1;
  for (const char label : a.labels + only(b.labels, [&](char c) { return !has(a.labels, c); })) {
    if (!is_letter(label)) continue;
    Dim extent = kUsualRows;
    if (!named.starts_with(label)) {
      extent = 1;
      for (const Term* term : {&a, &b}) {
        if (has(term->labels, label) && surely_equal(extent, 1))
          extent = term->value.shape()[static_cast<int>(term->labels.find(label))];
      }
    }
    if (static_cast<double>(hint_of(cost)) * static_cast<double>(hint_of(extent)) > kMostCost)
      return static_cast<int64_t>(kMostCost);
    cost *= extent;
  }
  return cost;
}

// The first of the cheapest pairs that share a letter, or else the first two terms.
std::pair<size_t, size_t> cheapest_pair(const std::vector<Term>& terms, std::string_view result) {
  // The search takes cubic time in all.
  constexpr size_t kMostSearched = 64;
  std::pair<size_t, size_t> best{0, 1};
  std::optional<Dim> least;
  for (size_t i = 0; terms.size() > 2 && terms.size() <= kMostSearched && i < terms.size(); ++i) {
    for (size_t j = i + 1; j < terms.size(); ++j) {
      const auto is_shared = [&](char c) { return is_letter(c) && has(terms[j].labels, c); };
      if (std::ranges::none_of(terms[i].labels, is_shared)) continue;
      const Dim cost = cost_of(terms[i], terms[j], result);
      if (least && *least <= cost) continue;
      least = cost;
      best = {i, j};
    }
  }
  return best;
}

Value einsum(std::string_view equation, List<Value> operands, bool chooses_order) {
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
  while (terms.size() > 1) {
    const auto [i, j] =
        chooses_order ? cheapest_pair(terms, result) : std::pair<size_t, size_t>{0, 1};
    std::string kept = result;
    for (size_t other = 0; other < terms.size(); ++other) {
      if (other != i && other != j) kept += terms[other].labels;
    }
    terms[i] = contract(terms[i], terms[j], kept);
    terms.erase(terms.begin() + static_cast<ptrdiff_t>(j));
  }
  return cast(arranged(sum_all_but(terms[0], result), result), operands[0].dtype());
}

Value in_cheap_order(std::string_view equation, List<Value> operands) {
  return einsum(equation, operands, true);
}

constexpr Schema kOps[] = {
    define<in_cheap_order>("einsum(subscripts|equation: text, *arrays: tensors) -> total",
                           "Einstein summation in NumPy's notation, such as `\"bij,bjk->bik\"`. Of "
                           "three or more tensors, the cheapest pair is contracted first."),
};

}  // namespace

Value einsum(std::string_view equation, List<Value> operands) {
  return einsum(equation, operands, false);
}

Family einsum_family() { return {"Products", kOps}; }

}  // namespace mind::ops
