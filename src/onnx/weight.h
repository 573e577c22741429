#pragma once

#include <functional>
#include <optional>

#include "io/loaded_file.h"
#include "onnx/proto.h"

namespace mind::onnx {

// For a TensorProto.DataType. There is none for complex numbers. Strings and small types give the
// dtype that carries them.
std::optional<DType> dtype_of_element(int64_t element_type);
std::optional<int64_t> element_of_dtype(DType dtype);
std::string name_of_element(int64_t element_type);

// Gives a file of external data, by its path from the model's folder, and keeps it.
using ReadExternal = std::function<io::LoadedFile&(const std::string& path)>;

// Takes a tensor that has a dtype out of its file, and checks its size against its shape. That of a
// small type is a vector of bytes, and strings are as io/strings.h describes.
Constant read_weight(const proto::TensorData& data, io::LoadedFile& model,
                     const ReadExternal& external);

}  // namespace mind::onnx
