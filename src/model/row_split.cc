#include "model/row_split.h"

#include "ir/replay.h"

namespace mind {

RowSplit::RowSplit(const Model& model, List<Tensor> arguments, List<int> axes) {
  std::vector<Tensor> open(arguments.begin(), arguments.end());
  for (size_t i = 0; i < open.size(); ++i) {
    if (axes[i] == transforms::kNoRows) continue;
    if (symbols_->symbols().empty())
      symbols_->add_symbol("rows", Knowledge::kGiven, open[i].shape()[axes[i]], 1);
    open[i] = {{open[i].dtype(), open[i].shape().with(axes[i], symbols_->symbols()[0])},
               open[i].storage()};
  }
  try {
    program_ = model.stage(open);
  } catch (const Error& error) {
    if (error.code == Code::kInternal) throw;
    return;
  }
  node_axes_ = transforms::independent_rows(*program_.graph, symbols_->symbols().at(0))
                   .value_or(std::vector<int>());
}

bool RowSplit::allows(int64_t rows) const {
  return Extents(*symbols_, {rows}).broken_condition() == nullptr;
}

GraphPtr RowSplit::graph_for(int64_t rows) const {
  const Extents extents(*symbols_, {rows});
  return converted(*program_.graph, [&](Dim extent) { return Dim(extents[extent]); });
}

}  // namespace mind
