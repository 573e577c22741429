// Between a tensor and its elements as files hold them.
#pragma once

#include <vector>

#include "base/tensor.h"
#include "io/file.h"
#include "io/sha256.h"

namespace mind::io {

// A file to be written, in pieces, so that elements need not be copied.
using Pieces = std::vector<FileBytes>;

FileBytes own(std::string bytes);
std::vector<std::string_view> views_of(const Pieces& pieces);

// The dtype that a format calls `name`, where `name_in_format` gives that format's names.
std::optional<DType> find_dtype(std::string_view name, std::string (*name_in_format)(DType));

// `elements` must be exactly as long as the type says. The tensor takes them over, as in
// `take_tensor`, or copies them if they have no owner.
Tensor tensor_from_bytes(const TensorType& type, const FileBytes& elements,
                         std::endian order = std::endian::little);

// Floats are rounded to a narrower float, and any other change of a value is an error.
Tensor convert_checked(const Tensor& tensor, DType dtype);

// The elements, with every NaN replaced by the positive quiet one that has no payload.
FileBytes canonical_bytes(const Tensor& tensor);

// The SHA-256 of the dtypes, shapes and elements. docs/reference/files.md gives the exact bytes.
std::string hash_tensors(List<NamedTensor> tensors);

}  // namespace mind::io
