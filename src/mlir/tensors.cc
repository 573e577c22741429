#include "mlir/tensors.h"

#include <utility>

namespace mind::mlir {

Indices loop_names(int rank) {
  Indices names;
  names.reserve(rank);
  for (int loop = 0; loop < rank; ++loop) names.push_back(format("d$0", {loop}));
  return names;
}

Indices broadcast_access(const Shape& shape, const Shape& nest) {
  Indices at;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const int loop = nest.size() - shape.size() + axis;
    at.push_back(shape[axis] == nest[loop] ? format("d$0", {loop}) : "0");
  }
  return at;
}

Box Box::whole(const Shape& shape) {
  return {Indices(shape.size(), "0"), shape, Dims::filled(shape.size(), 1)};
}

Box Box::along(int axis, const Piece& start, int64_t count, int64_t step) const {
  Box box{starts, counts.with(axis, count), steps.with(axis, count > 1 ? step : 1)};
  box.starts[axis] = start.text;
  return box;
}

TensorValue TensorWriter::empty(const TensorType& type) {
  return {out.value("tensor.empty() : $0", {type}), type};
}

TensorValue TensorWriter::filled(const Shape& shape, const Element& value) {
  const TensorType type{value.dtype, shape};
  return {out.value("linalg.fill ins($0 : $1) outs($2 : $3) -> $3",
                    {value, value.dtype, empty(type), type}),
          type};
}

// Through one axis, or none for a scalar.
TensorValue TensorWriter::reshape(const TensorValue& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const bool has_scalar = shape.empty() || x.shape().empty();
  const TensorType flat{x.dtype(), has_scalar ? Shape{} : Shape{shape.product()}};
  const auto group = [&](const Shape& axes) {
    return has_scalar ? "" : Piece(Dims::iota(axes.size())).text;
  };
  TensorValue result{x.name, {x.dtype(), shape}};
  if (x.type != flat) {
    result.name = out.value("tensor.collapse_shape $0 [$1] : $2 into $3",
                            {x, group(x.shape()), x.type, flat});
  }
  if (result.type != flat) {
    result.name = out.value("tensor.expand_shape $0 [$1] output_shape $2 : $3 into $4",
                            {result, group(shape), shape, flat, result.type});
  }
  return result;
}

TensorValue TensorWriter::slice(const TensorValue& x, const Box& box) {
  if (box.counts == x.shape()) return x;
  const TensorType type{x.dtype(), box.counts};
  return {out.value("tensor.extract_slice $0[$1] $2 $3 : $4 to $5",
                    {x, box.starts, box.counts, box.steps, x.type, type}),
          type};
}

TensorValue TensorWriter::replace(const TensorValue& x, const Box& box, const TensorValue& part) {
  if (box.counts.product() == 0) return x;
  return {out.value("tensor.insert_slice $0 into $1[$2] $3 $4 : $5 into $6",
                    {part, x, box.starts, box.counts, box.steps, part.type, x.type}),
          x.type};
}

TensorValue TensorWriter::pad(const TensorValue& x, const Element& fill, const Dims& before,
                              const Dims& after) {
  TensorType type = x.type;
  std::vector<std::string> parameters;
  for (int axis = 0; axis < before.size(); ++axis) {
    type.shape[axis] += before[axis] + after[axis];
    parameters.push_back(out.fresh_name() + ": index");
  }
  if (type == x.type) return x;
  const std::string name = out.open(1, "tensor.pad $0 low$1 high$2", {x, before, after})[0];
  out.label("^bb0($0):", {parameters});
  out.statement("tensor.yield $0 : $1", {fill, fill.dtype});
  out.close(" : $0 to $1", {x.type, type});
  return {name, type};
}

Element TensorWriter::extract(const TensorValue& x, const Indices& at) {
  return {out.value("tensor.extract $0[$1] : $2", {x, at, x.type}), x.dtype()};
}

TensorValue TensorWriter::insert(const TensorValue& x, const Indices& at, const Element& value) {
  return {out.value("tensor.insert $0 into $1[$2] : $3", {value, x, at, x.type}), x.type};
}

Tensors TensorWriter::generic(int rank, bool reduces, List<Access> inputs, List<Access> outputs,
                              FunctionRef<Elements(const Elements&)> body) {
  std::vector<std::string> iterators(rank, "\"parallel\"");
  if (reduces) iterators.back() = "\"reduction\"";
  std::vector<std::string> maps;
  std::vector<std::string> parameters;
  Elements elements;
  const auto take = [&](List<Access> accesses) {
    Tensors tensors;
    for (const auto& [tensor, at] : accesses) {
      tensors.push_back(tensor);
      maps.push_back(format("affine_map<($0) -> ($1)>", {loop_names(rank), at}));
      elements.push_back({out.fresh_name(), tensor.dtype()});
      parameters.push_back(format("$0: $1", {elements.back(), tensor.dtype()}));
    }
    return tensors;
  };
  const Tensors read = take(inputs);
  const Tensors written = take(outputs);
  const std::vector<std::string> results =
      out.open(written.size(),
               "linalg.generic {indexing_maps = [$0], iterator_types = [$1]}$2 outs($3 : $4)",
               {maps, iterators,
                read.empty() ? "" : format(" ins($0 : $1)", {names_of(read), types_of(read)}),
                names_of(written), types_of(written)});
  out.label("^bb0($0):", {parameters});
  yield_elements(body, elements);
  out.close(written.size() == 1 ? " -> $0" : " -> ($0)", {types_of(written)});
  return renamed(written, results);
}

// The enclosing operation has the location, and repeating it on each line would only be noise.
void TensorWriter::yield_elements(FunctionRef<Elements(const Elements&)> body,
                                  const Elements& parameters) {
  std::string location = std::exchange(out.location, {});
  out.yield(body(parameters));
  out.location = std::move(location);
}

TensorValue TensorWriter::map(const TensorType& type, List<Access> inputs,
                              FunctionRef<Element(const Elements&)> body) {
  const int rank = type.shape.size();
  return generic(rank, false, inputs, {{empty(type), loop_names(rank)}},
                 [&](const Elements& x) { return Elements{body(x)}; })[0];
}

TensorValue TensorWriter::combine(ScalarOp op, const TensorValue& a, const TensorValue& b) {
  const Indices at = loop_names(a.shape().size());
  return map(a.type, {{a, at}, {b, at}}, [&](const Elements& x) {
    return element.apply(op, {x[0], x[1]});
  });
}

TensorValue TensorWriter::fold(ScalarOp op, const TensorValue& x, int axis, Scalar identity) {
  const TensorValue start = filled(x.shape().erased(axis), identity);
  const Element next{out.fresh_name(), x.dtype()};
  const Element total{out.fresh_name(), x.dtype()};
  const std::string name =
      out.open(1, "linalg.reduce ins($0 : $1) outs($2 : $3) dimensions = [$4] ($5: $7, $6: $7)",
               {x, x.type, start, start.type, axis, next, total, x.dtype()})[0];
  yield_elements([&](const Elements& both) { return Elements{element.apply(op, both)}; },
                 {total, next});
  out.close();
  return {name, start.type};
}

Indices TensorWriter::positions(int rank) {
  Indices at;
  at.reserve(rank);
  for (int loop = 0; loop < rank; ++loop) at.push_back(position(loop));
  return at;
}

std::string TensorWriter::to_index(const Element& x) {
  return out.value("arith.index_cast $0 : $1 to index", {x, x.dtype});
}

Element TensorWriter::from_index(const std::string& name) {
  return {out.value("arith.index_cast $0 : index to i64", {name}), DType::kI64};
}

Tensors TensorWriter::repeat(const std::string& count, const Tensors& carried,
                             FunctionRef<Tensors(const std::string&, const Tensors&)> body) {
  const std::string counter = out.fresh_name();
  const Tensors inner = fresh_like(carried);
  const std::vector<std::string> results =
      out.open(carried.size(),
               carried.empty() ? "scf.for $0 = $1 to $2 step $3"
                               : "scf.for $0 = $1 to $2 step $3 iter_args($4) -> ($5)",
               {counter, index(0), count, index(1), bindings(inner, carried), types_of(carried)});
  hand_over("scf.yield", body(counter, inner));
  out.close();
  return renamed(carried, results);
}

TensorValue TensorWriter::walk(const Shape& shape, const TensorValue& carried,
                               FunctionRef<TensorValue(const Indices&, const TensorValue&)> body,
                               const Indices& outer) {
  if (shape.empty()) return body(outer, carried);
  return repeat(index(shape[0]), {carried}, [&](const std::string& counter, const Tensors& inner) {
    Indices at = outer;
    at.push_back(counter);
    return Tensors{walk(shape.from(1), inner[0], body, at)};
  })[0];
}

Tensors TensorWriter::renamed(List<TensorValue> tensors, const std::vector<std::string>& names) {
  Tensors result;
  for (size_t i = 0; i < tensors.size(); ++i) result.push_back({names[i], tensors[i].type});
  return result;
}

Tensors TensorWriter::fresh_like(List<TensorValue> tensors) {
  Tensors result;
  for (const TensorValue& tensor : tensors) result.push_back({out.fresh_name(), tensor.type});
  return result;
}

std::vector<std::string> TensorWriter::bindings(const Tensors& fresh, const Tensors& initial) {
  std::vector<std::string> pairs(fresh.size());
  for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = format("$0 = $1", {fresh[i], initial[i]});
  return pairs;
}

void TensorWriter::hand_over(std::string_view operation, List<TensorValue> tensors) {
  out.statement(tensors.empty() ? "$0" : "$0 $1 : $2",
                {operation, names_of(tensors), types_of(tensors)});
}

}  // namespace mind::mlir
