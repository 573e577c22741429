// Reading and replacing the parts of tensors, lists, tuples and structs.
#pragma once

#include "lang/stage/context.h"

namespace mind::lang {

// `.name`, or one pair of square brackets.
struct Selector {
  const Name* field = nullptr;
  std::span<const Object> subscripts;
};

Object select(Context& context, Object object, std::span<const Selector> path);

// A copy of `object` with the part at `path` replaced. `rebuilt` sees each struct that changes.
Object replace(Context& context, const Object& object, std::span<const Selector> path,
               const Object& value, FunctionRef<Object(const Object&)> rebuilt);

// The value as it is stored over `old`: a literal takes its dtype and fills its shape.
Object as_replacement(Context& context, const Object& old, const Object& value);

std::optional<size_t> find_field(const Syntax& structure, const Name* name);
size_t field_position(const Syntax& structure, const Name* name);

// The items of a tuple or a list, or the rows of a tensor.
Dim length_of(Context& context, const Object& object);
Object item_at(Context& context, const Object& object, const Object& position);

}  // namespace mind::lang
