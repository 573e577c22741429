#include <cstring>
#include <map>

#include "model/row_split.h"
#include "verify/fingerprint.h"
#include "verify/verifier.h"

namespace mind::verify {
namespace {

using transforms::kNoRows;

// The rows in [first, last) of `total`.
struct RowSlice {
  int64_t first;
  int64_t last;
  int64_t total;
};

// Calls `copy(offset in the whole, offset in the part, bytes)` for each run that the rows take.
void for_each_run(const TensorType& whole, int axis, RowSlice rows,
                  FunctionRef<void(int64_t, int64_t, int64_t)> copy) {
  const int64_t row_bytes =
      whole.shape.product(axis, whole.shape.size()) / rows.total * size_of(whole.dtype);
  const int64_t bytes = (rows.last - rows.first) * row_bytes;
  for (int64_t outer = 0; bytes > 0 && outer < whole.shape.product(0, axis); ++outer) {
    copy((outer * rows.total + rows.first) * row_bytes, outer * bytes, bytes);
  }
}

Tensor take_rows(const Tensor& whole, int axis, RowSlice rows) {
  if (axis == kNoRows) return whole;
  const int64_t extent = whole.shape()[axis] / rows.total * (rows.last - rows.first);
  Tensor part({whole.dtype(), whole.shape().with(axis, extent)});
  for_each_run(whole.type(), axis, rows, [&](int64_t in_whole, int64_t in_part, int64_t bytes) {
    std::memcpy(part.data() + in_part, whole.data() + in_whole, bytes);
  });
  return part;
}

void put_rows(Tensor& whole, int axis, RowSlice rows, const Tensor& part) {
  if (axis == kNoRows) {
    whole = part;
    return;
  }
  for_each_run(whole.type(), axis, rows, [&](int64_t in_whole, int64_t in_part, int64_t bytes) {
    std::memcpy(whole.data() + in_whole, part.data() + in_part, bytes);
  });
}

bool agree(const Tensor& whole, int axis, RowSlice rows, const Tensor& part) {
  return hash_of({take_rows(whole, axis, rows)}) == hash_of({part});
}

// A model staged for some of the rows.
struct Part {
  RowSlice rows;
  std::vector<Tensor> inputs;
  GraphPtr graph;
};

std::optional<NodeName> first_difference(const RowSplit& split, List<Tensor> inputs,
                                         const Setting& reference, const Part& part,
                                         const Setting& setting) {
  const GraphPtr whole = split.graph_for(part.rows.total);
  const GraphPtr few = split.graph_for(part.rows.last - part.rows.first);
  for (NodeId id = 0; id < whole->size(); ++id) {
    if ((*whole)[id].operands.empty() || !gives_tensor((*whole)[id].op)) continue;
    if (!agree(reference.values(*whole, inputs, {id})[0], split.axis_of(id), part.rows,
               setting.values(*few, part.inputs, {id})[0]))
      return name_node(*whole, id);
  }
  return {};
}

// For each named dimension, its axis in each input. Leading axes that have no name count as one.
std::map<std::string, std::vector<int>> open_dimensions(const std::vector<InputSpec>& inputs) {
  std::map<std::string, std::vector<int>> dimensions;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (int axis = 0; axis < std::ssize(inputs[i].shape); ++axis) {
      const Dimension& dimension = inputs[i].shape[axis];
      if (dimension.is_fixed() || (dimension.symbol.empty() && axis > 0)) continue;
      const std::string name = dimension.symbol.empty() ? "rows" : dimension.symbol;
      dimensions.try_emplace(name, inputs.size(), kNoRows).first->second[i] = axis;
    }
  }
  return dimensions;
}

// Zero unless all the inputs agree.
int64_t row_count(List<Tensor> inputs, const std::vector<int>& axes) {
  std::optional<int64_t> count;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (axes[i] == kNoRows) continue;
    if (count && *count != inputs[i].shape()[axes[i]]) return 0;
    count = inputs[i].shape()[axes[i]];
  }
  return count.value_or(0);
}

}  // namespace

std::optional<Check> Verifier::check_split(const std::string& dimension,
                                           const std::vector<int>& axes, const Dims& cuts) const {
  Setting setting = reference_;
  setting.options.opt_level = 2;
  setting.options.tier = kTopTier;
  setting.options.threads = 0;
  std::vector<Tensor> joined;
  joined.reserve(expected_.outputs.size());
  for (const Tensor& output : expected_.outputs) joined.emplace_back(output.type());

  const RowSplit split(model_, inputs_, axes);
  if (!split.is_proved()) return {};
  Check check{cat(dimension, " split as ")};
  for (int i = 1; i < cuts.size(); ++i) {
    const RowSlice rows{cuts[i - 1], cuts[i], cuts.back()};
    if (!split.allows(rows.last - rows.first)) return {};
    Part part{rows};
    for (size_t j = 0; j < inputs_.size(); ++j)
      part.inputs.push_back(take_rows(inputs_[j], axes[j], rows));
    part.graph = model_.stage(part.inputs).graph;
    check.name += cat(i > 1 ? " + " : "", rows.last - rows.first);
    const std::vector<Tensor> outputs = setting.run(part.graph, part.inputs).outputs;
    for (size_t j = 0; j < outputs.size(); ++j) {
      const int axis = split.axis_of_output(j);
      put_rows(joined[j], axis, rows, outputs[j]);
      if (!check.matches || agree(expected_.outputs[j], axis, rows, outputs[j])) continue;
      check.matches = false;
      check.node = first_difference(split, inputs_, reference_, part, setting);
    }
  }
  check.hash = hash_of(joined);
  return check;
}

bool Verifier::check_batch_splits(OnCheck report) const {
  bool has_split = false;
  for (const auto& [name, axes] : open_dimensions(model_.inputs())) {
    const int64_t count = row_count(inputs_, axes);
    std::vector<Dims> splits;
    if (count >= 2) splits.push_back({0, 1, count});
    if (count >= 4) splits.push_back({0, count / 2, count});
    if (count >= 7) splits.push_back({0, count - 5, count - 3, count});
    for (const Dims& cuts : splits) {
      const std::optional<Check> check = check_split(name, axes, cuts);
      if (check) report(*check);
      has_split |= check.has_value();
    }
  }
  return has_split;
}

}  // namespace mind::verify
