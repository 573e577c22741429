#include "base/memory.h"
#include "base/text.h"
#include "cpu/matmul/schedule.h"
#include "cpu/matmul/strategies.h"
#include "cpu/matmul/windows.h"
#include "threads/pool.h"

namespace mind::cpu {
namespace {

using namespace gemm;

// A filter that is not constant is packed up front if each thread has more bands than this.
constexpr int64_t kBandsToPackFirst = 2;

class Conv final : public Kernel {
 public:
  Conv(const ConvSpec& spec, const Target& target, const ConstantWeights& weights)
      : products_(spec.shapes, target.isa), epilogue_(spec.epilogue) {
    const ConvShapes& shapes = spec.shapes;
    const Loops& loops = products_.loops;
    const RightShape filter = filter_shape();
    if (weights) {
      packed_ =
          pack_shared(loops, weights, filter, {{products_.groups}, {products_.group_output_bytes}});
    }

    const double cycles = estimate_cycles(loops, products_.pixels, filter.n, filter.k) *
                          static_cast<double>(products_.groups);
    threads_ = threads_for(cycles, target);
    const int64_t band = band_pixels(shapes);
    const int64_t width = shapes.output[2];
    grid_ = Grid(loops, {.rows = products_.pixels,
                         .columns = filter.n,
                         .row_unit = width <= band ? width : loops.tile_rows,
                         .most_rows = band,
                         .column_cost = weights ? kReadCost : 2 * kReadCost,
                         .row_cost = loops.form == Form::kLanewise ? static_cast<double>(filter.n)
                                                                   : kReadCost,
                         .cycles = cycles,
                         .threads = threads_});
    threads_ = std::min<int64_t>(threads_, grid_.task_count());
    windows_ = Windows(shapes, loops, grid_.cell_rows(), products_.reads_past_image());
    packs_first_ = !weights && loops.has_narrow_panels &&
                   products_.pixels > kBandsToPackFirst * threads_ * grid_.cell_rows();
    const bool packed = weights || packs_first_;
    group_filter_bytes_ =
        packed ? packed_bytes(loops, filter.k, filter.n) : products_.group_output_bytes;
    product_ = BlockedProduct(loops, filter, {grid_.cell_rows(), grid_.cell_columns(), {}, packed});
  }

  void run(const KernelCall& call) const override {
    const std::byte* filter = packed_ ? packed_.get() : call.arguments[1];
    if (packs_first_) {
      std::byte* copy = call.scratch + threads_ * worker_scratch();
      for (int64_t group = 0; group < products_.groups; ++group) {
        pack_matrix(products_.loops, filter + group * products_.group_output_bytes, filter_shape(),
                    copy + group * group_filter_bytes_);
      }
      filter = copy;
    }
    threads::parallel_for(threads_, grid_.task_count(), [&](int64_t task, int worker) {
      compute(call, filter, grid_.cell(task), call.scratch + worker * worker_scratch());
    });
  }

  int64_t scratch_bytes() const override {
    return threads_ * worker_scratch() +
           (packs_first_ ? round_up(products_.groups * group_filter_bytes_, kAlignment) : 0);
  }
  int thread_count() const override { return threads_; }
  bool has_packed(size_t argument) const override { return argument == 1 && packed_; }
  std::string strategy() const override {
    return cat(products_.loops.form == Form::kLanewise ? "depthwise" : "direct", ", bands of ",
               grid_.cell_rows(), " pixels, ", product_.describe());
  }

 private:
  int64_t worker_scratch() const { return windows_.scratch_bytes() + product_.scratch_bytes(); }

  RightShape filter_shape() const {
    return {products_.taps, products_.columns, products_.output_stride,
            products_.loops.element_size};
  }

  void compute(const KernelCall& call, const std::byte* filter, const Grid::Cell& cell,
               std::byte* scratch) const {
    const Windows::Band band = windows_.stage(call.arguments[0], cell.rows, scratch);
    const int64_t stride = products_.output_stride;
    Operands group = {
        {band.data, 0, 0, band.pixel_offsets, windows_.tap_offsets().data(), windows_.has_runs()},
        filter,
        {call.arguments[2] + cell.rows.begin * stride, stride},
        {false, epilogue_.add_bias ? call.arguments[3] : nullptr, epilogue_.relu}};
    for (int64_t index = 0; index < products_.groups; ++index) {
      product_.run(group, cell.rows.size(), cell.columns, {0, products_.taps},
                   scratch + windows_.scratch_bytes());
      group.left.data += products_.group_input_bytes;
      group.right += group_filter_bytes_;
      group.result.data += products_.group_output_bytes;
      if (group.finish.bias) group.finish.bias += products_.group_output_bytes;
    }
  }

  ConvProducts products_;
  Epilogue epilogue_;
  PackedWeights packed_;
  int64_t group_filter_bytes_ = 0;
  bool packs_first_ = false;  // A filter that is not constant is packed once for all bands.
  int threads_ = 1;
  Grid grid_;
  Windows windows_;
  BlockedProduct product_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> prepare(const ConvSpec& spec, const Target& target,
                                const ConstantWeights& weights) {
  const ConvShapes& shapes = spec.shapes;
  if (is_pointwise(shapes)) {
    const int64_t n = shapes.output[3];
    const int64_t k = shapes.image[3];
    const int64_t pixels = shapes.output.product(0, 3);
    return prepare(MatMulSpec{shapes.dtype, {}, pixels, n, k, {k, 1}, {n, 1}, spec.epilogue},
                   target, weights);
  }
  if (const int tile =
          target.fast_math ? winograd_tile(shapes, target, static_cast<bool>(weights)) : 0) {
    return prepare_winograd(spec, target, weights, tile);
  }
  if (auto sparse = prepare_sparse_conv(spec, target, weights)) return sparse;
  std::unique_ptr<Kernel> dense = prepare_planar_conv(spec, target);
  if (dense == nullptr) dense = std::make_unique<Conv>(spec, target, weights);
  return with_scattering(std::move(dense), spec, target);
}

}  // namespace mind::cpu
