// NumPy's formats: npy for one array, and npz for a zip file of them.
#pragma once

#include "io/elements.h"
#include "io/member.h"

namespace mind::io {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

Tensor read_npy(const FileBytes& file);
std::vector<Member> list_npz(const FileBytes& file);

// NumPy has no bf16, so the tensors must have other dtypes.
Pieces write_npy(const Tensor& tensor);
Pieces write_npz(List<NamedTensor> tensors);

}  // namespace mind::io
