// The kernel of a row group. It reads each row once, and stores only what later steps need.
#include <algorithm>

#include "cuda/element_code.h"
#include "cuda/row_group.h"

namespace mind::cuda {
namespace {

// With more, a thread has too few of its 128 registers left for arithmetic.
constexpr int64_t kMostRegistersForTwoBlocks = 64;

class RowWriter {
 public:
  RowWriter(const StepView& step, const RowGroup& group)
      : step_(step),
        group_(group),
        out_(step, "rows", group.rows * group.extent >= step.tuning.large_count),
        width_(widest_pack()) {}

  StepCode write() {
    const int64_t packs = ceil_div(group_.elements_per_thread(), width_);
    out_.note_reach(group_.rows * group_.extent);
    out_.line("constexpr int kPacks = ", packs, ';');
    out_.line("using R = Row<", group_.threads, ", ", width_, ", kPacks, I>;");
    const std::string rows = out_.number("rows", group_.rows);
    out_.line("const R row{", rows, ", ", out_.size("extent", group_.extent), "};");
    int reduced_size = 0;
    for (const RowStage& stage : group_.stages) {
      write_stage(stage);
      if (stage.reduce != nullptr)
        reduced_size = std::max(reduced_size, size_of(group_.values[stage.outputs.back()].dtype));
    }
    // A store may take the place of what another thread of the row reads.
    out_.line("__syncthreads();");
    for (size_t i = 0; i < group_.values.size(); ++i) {
      const RowValue& value = group_.values[i];
      if (value.is_stored)
        out_.line("row.store(", out_.argument(name_of(value.dtype), "out", value.argument), ", r",
                  i, ");");
    }
    const auto shared_bytes =
        static_cast<int>(kRowTotalsBytes + kBlockThreads * width_ * packs * reduced_size);
    return {{out_.finish(group_.rows * group_.threads, shared_bytes,
                         group_.registers() > kMostRegistersForTwoBlocks ? 1 : 2)},
            0,
            cat(group_.threads, " threads a row"),
            static_cast<uint32_t>(group_.stages.size())};
  }

 private:
  int widest_pack() const {
    constexpr int kWidth = 4;
    const bool is_aligned = std::ranges::all_of(group_.values, [&](const RowValue& value) {
      return !value.is_wide ||
             step_.is_aligned(value.argument,
                              std::min(kWidth * size_of(value.dtype), kAccessBytes));
    });
    return is_aligned && group_.extent % kWidth == 0 ? kWidth : 1;
  }

  std::string element_of(size_t value) const {
    return cat('r', value, group_.values[value].is_wide ? ".pack[pack].lane[lane]" : "");
  }

  void declare_values(const RowStage& stage) {
    for (size_t i = 0; i < stage.inputs.size(); ++i) {
      const std::optional<size_t> held = stage.inputs[i];
      if (!held || group_.values[*held].argument != stage.first_argument + i) continue;
      const RowValue& value = group_.values[*held];
      const std::string pointer = out_.argument(cat("const ", value.dtype), "in", value.argument);
      out_.line("const auto r", *held, " = ",
                value.is_wide ? cat("row.load(", pointer, ");") : cat(pointer, "[row.number];"));
    }
    for (const size_t i : stage.outputs) {
      const RowValue& value = group_.values[i];
      out_.line("[[maybe_unused]] ",
                value.is_wide ? cat("R::Part<", value.dtype, '>') : cat(value.dtype), " r", i, ';');
    }
  }

  // The C++ for each input's element. It loads the packs of those that no value holds.
  std::vector<std::string> write_inputs(const RowStage& stage) {
    std::vector<std::string> elements;
    for (size_t i = 0; i < stage.inputs.size(); ++i) {
      if (const std::optional<size_t> held = stage.inputs[i]) {
        elements.push_back(element_of(*held));
        continue;
      }
      const auto& [dtype, layout] = stage.map->inputs[i];
      const std::string pointer =
          out_.argument(cat("const ", dtype), "in", stage.first_argument + i);
      if (stage.is_wide &&
          spacing_of(step_, stage.first_argument + i, dtype, layout, width_) == Spacing::kPack) {
        out_.line("  const auto x", i, " = Place<", dtype, ">{", pointer, " + ",
                  out_.offset(layout, "first"), "}.load<", width_, ">();");
        elements.push_back(cat('x', i, ".lane[lane]"));
      } else {
        elements.push_back(cat(pointer, '[', out_.offset(layout, "at"), ']'));
      }
    }
    return elements;
  }

  void write_stage(const RowStage& stage) {
    declare_values(stage);
    const size_t result = stage.outputs.back();
    if (stage.reduce != nullptr)
      out_.line("R::Part<", group_.values[result].dtype, "> terms", result, ';');
    out_.line("#pragma unroll");
    out_.line("for (int pack = 0; pack < ", stage.is_wide ? "kPacks" : "1", "; ++pack) {");
    out_.line("  const I first = ", stage.is_wide ? "row.first(pack);" : "row.number;");
    const std::vector<std::string> inputs = write_inputs(stage);
    out_.line("#pragma unroll");
    out_.line("  for (int lane = 0; lane < ", stage.is_wide ? width_ : 1, "; ++lane) {");
    out_.line("    [[maybe_unused]] const I at = first + lane;");
    write_values(out_, *stage.map, inputs, "    ");
    for (size_t i = 0; i < stage.map->outputs.size(); ++i)
      out_.line("    ", element_of(stage.outputs[i]), " = v", stage.map->outputs[i], ';');
    if (stage.reduce != nullptr)
      out_.line("    terms", result, ".pack[pack].lane[lane] = v", stage.reduce->value, ';');
    out_.line("  }");
    out_.line('}');
    if (stage.reduce == nullptr) return;
    out_.line('r', result, " = row.reduce<Reduce_", name_of(stage.reduce->kind), '<',
              group_.values[result].dtype, ">>(terms", result, ");");
  }

  const StepView& step_;
  const RowGroup& group_;
  KernelWriter out_;
  int width_;
};

}  // namespace

std::optional<StepCode> write_rows(const StepView& step, const std::vector<bool>& are_targets,
                                   List<plan::InPlace> in_place) {
  const std::optional<RowGroup> group = find_row_group(step, are_targets, in_place);
  if (!group) return std::nullopt;
  StepView all = step;
  all.count = group->stages.size();
  return RowWriter(all, *group).write();
}

}  // namespace mind::cuda
