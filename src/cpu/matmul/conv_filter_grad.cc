// The product [taps, pixels] by [pixels, output channels]: a convolution's two tables, exchanged.
#include "base/text.h"
#include "cpu/matmul/schedule.h"
#include "cpu/matmul/windows.h"
#include "threads/interrupt.h"
#include "threads/pool.h"

namespace mind::cpu {
namespace {

using namespace gemm;

// For `Grid::Request`: each task packs its columns of the output's gradient again.
constexpr double kPackingCost = 16;

class ConvFilterGrad final : public Kernel {
 public:
  ConvFilterGrad(const ConvShapes& shapes, const Target& target)
      : products_(shapes, isa_for_row(target.isa, shapes.dtype, shapes.output[3])) {
    const Loops& loops = products_.loops;
    const int64_t chain = std::min(products_.pixels, kChainLength);
    const double cycles =
        estimate_cycles(loops, products_.taps, products_.columns, products_.pixels) *
        static_cast<double>(products_.groups);
    threads_ = threads_for(cycles, target);
    split_ = ChainSplit(loops, products_.taps, shapes.output[3], products_.pixels, threads_);
    grid_ = Grid(loops, {.rows = products_.taps,
                         .columns = products_.columns,
                         .row_unit = loops.tile_rows,
                         .column_cost = kPackingCost,
                         .row_cost = kReadCost,
                         .cycles = 0,  // Each task copies the whole image, so there are few.
                         .threads = split_.is_useful() ? 1 : threads_});
    if (!split_.is_useful()) threads_ = std::min<int64_t>(threads_, grid_.task_count());
    windows_ = Windows(shapes, loops, chain, products_.reads_past_image());
    product_ = BlockedProduct(
        loops, {chain, products_.columns, products_.output_stride, loops.element_size},
        {grid_.cell_rows(), grid_.cell_columns()});
  }

  void run(const KernelCall& call) const override {
    const auto scratch_of = [&](int worker) { return call.scratch + worker * worker_scratch(); };
    if (split_.is_useful()) {
      return split_.run(products_.loops, call.arguments[2], {}, scratch_of(threads_),
                        [&](Range pixels, StridedRows sums, int worker) {
                          compute(call, grid_.cell(0), pixels, sums, false, scratch_of(worker));
                        });
    }
    threads::parallel_for(threads_, grid_.task_count(), [&](int64_t task, int worker) {
      for (int64_t first = 0; first < products_.pixels; first += kChainLength) {
        if (first > 0) threads::check_interrupt();
        compute(call, grid_.cell(task), {first, std::min(first + kChainLength, products_.pixels)},
                {call.arguments[2], products_.output_stride}, first > 0, scratch_of(worker));
      }
    });
  }

  int64_t scratch_bytes() const override {
    return threads_ * worker_scratch() + split_.scratch_bytes();
  }
  int thread_count() const override { return threads_; }
  std::string strategy() const override {
    return cat(products_.loops.form == Form::kLanewise ? "depthwise, " : "direct, ",
               product_.describe(), split_.is_useful() ? ", k split" : "");
  }

 private:
  int64_t worker_scratch() const { return windows_.scratch_bytes() + product_.scratch_bytes(); }

  // One chain for each result in the cell.
  void compute(const KernelCall& call, const Grid::Cell& cell, Range pixels, StridedRows result,
               bool add, std::byte* scratch) const {
    const Windows::Band band = windows_.stage(call.arguments[0], pixels, scratch);
    const int64_t* taps = windows_.tap_offsets().data() + cell.rows.begin;
    Operands group = {{band.data, 0, 0, taps, band.pixel_offsets},
                      call.arguments[1] + pixels.begin * products_.output_stride,
                      {result.data + cell.rows.begin * result.stride, result.stride},
                      {add, nullptr, false}};
    for (int64_t index = 0; index < products_.groups; ++index) {
      product_.run(group, cell.rows.size(), cell.columns, {0, pixels.size()},
                   scratch + windows_.scratch_bytes());
      group.left.data += products_.group_input_bytes;
      group.right += products_.group_output_bytes;
      group.result.data += products_.group_output_bytes;
    }
  }

  ConvProducts products_;
  int threads_ = 1;
  ChainSplit split_;
  Grid grid_;
  Windows windows_;
  BlockedProduct product_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> prepare(const ConvFilterGradSpec& spec, const Target& target,
                                const ConstantWeights& /*weights*/) {
  const ConvShapes& shapes = spec.shapes;
  if (is_pointwise(shapes)) {
    const int64_t m = shapes.image[3];
    const int64_t n = shapes.output[3];
    const int64_t pixels = shapes.output.product(0, 3);
    return prepare(MatMulSpec{shapes.dtype, {}, m, n, pixels, {1, m}, {n, 1}, {}}, target);
  }
  return std::make_unique<ConvFilterGrad>(shapes, target);
}

}  // namespace mind::cpu
