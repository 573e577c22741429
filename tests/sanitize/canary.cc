// Has the libraries commit the fault that it is given, to show that they are instrumented.
#include <string_view>
#include <thread>

#include "base/tensor.h"

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape)
  using namespace mind;
  const std::string_view fault = count > 1 ? arguments[1] : "";
  const Scalar one = Scalar::of(DType::kF32, 1);
  const Tensor tensor({DType::kF32, {4}});
  if (fault == "heap-buffer-overflow") tensor.set(4, one);
  if (fault == "signed-integer-overflow") tensor.set(INT64_MAX, one);
  if (fault == "data race") {
    Shape shape = {2, 3};
    const std::jthread other([&] { shape[0] = 4; });
    element_count(shape);
  }
}
