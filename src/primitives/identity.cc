// The primitives whose result equals their operand.
#include "primitives/definition.h"

namespace mind {
namespace {

template <class Attrs, bool kPassesGradient = true>
struct Unchanged : Attrs {
  TensorType type(const Typing& t) const { return t.operand(0); }
  void gradient(const Adjoint& adjoint) const {
    if (kPassesGradient) adjoint.give(0, adjoint.g);
  }
  Value batch(const BatchedNode& rows) const { return rows.emit(Attrs{}); }
  int row_axis(const RowsInOperand& rows) const { return rows.axis; }
};

}  // namespace

template <>
struct Definition<attrs::Identity> : Unchanged<attrs::Identity> {};
template struct Rules<attrs::Identity>;

template <>
struct Definition<attrs::StopGradient> : Unchanged<attrs::StopGradient, false> {};
template struct Rules<attrs::StopGradient>;

template <>
struct Definition<attrs::Contiguous> : Unchanged<attrs::Contiguous> {
  void lower(NodeLowering& lowering) const {
    const View& source = lowering.strided(0);
    lowering.copy(source, lowering.result());
  }
};
template struct Rules<attrs::Contiguous>;

}  // namespace mind
