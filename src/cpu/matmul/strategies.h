// The products that have a kernel of their own, one to a file. matmul.cc and conv.cc choose among
// them, and take the tiled GEMM for the rest.
#pragma once

#include "cpu/kernel.h"

namespace mind::cpu {
namespace gemm {

// A product of two long float vectors has one result but many chains, so each lane takes a chain.
// Null for any other product.
std::unique_ptr<Kernel> prepare_long_dot(const MatMulSpec& spec, const Target& target);

// A GEMV: one f32 row times small, constant weights, with its loops chosen in advance. Null for any
// other product. Through the general product, small MLPs at batch 1 took 8% to 30% longer on Zen 5,
// and LSTMs 5% to 11%.
std::unique_ptr<Kernel> prepare_one_sample(const MatMulSpec& spec, const Target& target,
                                           const ConstantWeights& weights);

// For groups with too few output channels to fill a vector: each channel becomes a plane, and
// vectors run along its pixels. Null where that would be slower.
std::unique_ptr<Kernel> prepare_planar_conv(const ConvSpec& spec, const Target& target);

// About half of what comes from a relu is zero. This kernel skips those terms and the padding, with
// the same bits. Null unless the filter is constant and its channels come in whole slices.
std::unique_ptr<Kernel> prepare_sparse_conv(const ConvSpec& spec, const Target& target,
                                            const ConstantWeights& weights);

// Behind a max pool, most of a gradient is zero. If a call's image is that sparse, this kernel adds
// each nonzero value to the outputs that it reaches, with the same bits. Other calls go to `dense`,
// which is returned as it is if scattering could never pay. Without it, a training step of LeNet-5
// took 14% longer with AVX2 on Zen 5, and one of a wider net of two convs 29% longer.
std::unique_ptr<Kernel> with_scattering(std::unique_ptr<Kernel> dense, const ConvSpec& spec,
                                        const Target& target);

}  // namespace gemm

// Strassen's matrix product, for fast math: each level makes seven half-size products, not eight.
// How many levels are fastest: 0 if the plain product is.
int strassen_levels(const MatMulSpec& spec);

// For f32 and f64 matrices whose rows or columns are dense.
std::unique_ptr<Kernel> prepare_strassen(const MatMulSpec& spec, const Target& target, int levels);

// Winograd's 3x3 convolution, for fast math: 4 (or 2.25) times fewer multiplications.
// The side of the output tile that is fastest, 2 or 4, or 0 if the direct convolution is.
int winograd_tile(const ConvShapes& shapes, const Target& target, bool constant_filter);

// For a 3x3 filter in f32, with no stride, dilation or groups.
std::unique_ptr<Kernel> prepare_winograd(const ConvSpec& spec, const Target& target,
                                         const ConstantWeights& weights, int tile);

}  // namespace mind::cpu
