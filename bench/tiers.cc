// What rows/tiers.py times: a model in a given tier, and hand-written loops. Each call repeats its
// work, so that Python's own time does not count.
#include <cstdio>

#include "math/exponential.h"
#include "math/scalar_lanes.h"
#include "model/model.h"
#include "runtime/executable.h"

// The C library has this for whole vectors too, but says so only under -ffast-math.
#if defined(__GLIBC__) && defined(__x86_64__) && !defined(__clang__)
extern "C" [[gnu::simd("notinbranch")]] float expf(float) noexcept;
#endif

namespace {

template <class Element>
[[gnu::noinline]] void loop(const float* __restrict a, const float* __restrict b,
                            const float* __restrict c, const float* __restrict d,
                            float* __restrict out, int64_t count, Element element) {
  for (int64_t i = 0; i < count; ++i) out[i] = element(a[i], b[i], c[i], d[i]);
}

template <class Element>
void repeat(float* const* arrays, int64_t count, int64_t times, Element element) {
  for (; times > 0; --times) {
    loop(arrays[0], arrays[1], arrays[2], arrays[3], arrays[4], count, element);
    asm volatile("" ::: "memory");
  }
}

}  // namespace

extern "C" {

// `arrays` holds the inputs and then the output.
void cheap_loop(float* const* arrays, int64_t count, int64_t times) {
  repeat(arrays, count, times, [](float a, float b, float c, float d) { return (a + b) * c - d; });
}

void heavy_loop(float* const* arrays, int64_t count, int64_t times) {
  repeat(arrays, count, times, [](float a, float b, float c, float d) {
    const mind::math::ScalarLanes<float> lanes;
    return mind::math::exp(lanes, a * b) / (mind::math::exp(lanes, c) + d);
  });
}

void heavy_loop_with_libm(float* const* arrays, int64_t count, int64_t times) {
  repeat(arrays, count, times,
         [](float a, float b, float c, float d) { return expf(a * b) / (expf(c) + d); });
}

// Null if the source is wrong.
mind::Runner* compile_model(const char* source, int tier, int fuses, int threads, int fast_math) {
  try {
    mind::CompileOptions options{.enable_fusion = fuses != 0, .threads = threads, .tier = tier};
    options.fast_math = fast_math != 0;
    const mind::Model model = mind::Model::from_text(source, {options});
    return new mind::Runner(model.specialize(model.placeholders(1))->executable);
  } catch (const mind::Error& error) {
    std::fputs(error.what(), stderr);
    return nullptr;
  }
}

void run_model(mind::Runner* runner, void* const* arrays, int64_t times) {
  const size_t inputs = runner->executable().input_types().size();
  for (; times > 0; --times) runner->run({arrays, inputs}, {arrays + inputs, 1});
}

void free_model(mind::Runner* runner) { delete runner; }
}
