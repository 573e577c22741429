// The primitives that have no operands.
#include "primitives/definition.h"

namespace mind {

template <>
struct Definition<attrs::Param> : attrs::Param {
  TensorType type(const Typing& /*t*/) const { return {dtype, shape}; }
};
template struct Rules<attrs::Param>;

template <>
struct Definition<attrs::Literal> : attrs::Literal {
  TensorType type(const Typing& t) const {
    const int width = dtype == DType::kBool ? 1 : 8 * size_of(dtype);
    t.require(width == 64 || bits >> width == 0);
    return {dtype, {}};
  }
};
template struct Rules<attrs::Literal>;

template <>
struct Definition<attrs::Constant> : attrs::Constant {
  TensorType type(const Typing& t) const {
    t.require(t.node.payload != nullptr);
    return t.node.payload->constant.type();
  }
};
template struct Rules<attrs::Constant>;

template <>
struct Definition<attrs::Iota> : attrs::Iota {
  TensorType type(const Typing& /*t*/) const { return {DType::kI64, shape}; }
};
template struct Rules<attrs::Iota>;

template <>
struct Definition<attrs::Extent> : attrs::Extent {
  TensorType type(const Typing& t) const {
    t.require(!value.is_fixed());
    return {dtype, {}};
  }
};
template struct Rules<attrs::Extent>;

}  // namespace mind
