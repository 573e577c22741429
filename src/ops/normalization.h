// An optional tensor is left out by passing a null `Value`.
#pragma once

#include "ops/elementwise.h"

namespace mind::ops {

// Over the axes from `first_axis` on.
Value layer_norm(Value x, Value scale = {}, Value bias = {}, Operand epsilon = 1e-5,
                 int64_t first_axis = -1);
Value rms_norm(Value x, Value scale = {}, Operand epsilon = 1e-5, int64_t first_axis = -1);

// One scale, bias, mean and variance for each position along `axis`. With no mean and variance it
// uses those of x.
Value batch_norm(Value x, Value scale = {}, Value bias = {}, Value mean = {}, Value variance = {},
                 Operand epsilon = 1e-5, int64_t axis = -1);

// Over each sample's groups of channels, which lie along `axis`. The first axis is the batch, and
// the scale and bias have one value for each channel.
Value group_norm(Value x, int64_t groups, Value scale, Value bias, Operand epsilon, int64_t axis);
// The same with one channel in each group.
Value instance_norm(Value x, Value scale, Value bias, Operand epsilon, int64_t axis);

}  // namespace mind::ops
