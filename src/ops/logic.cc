// The rows of the comparisons and of the functions on bools and bits.
#include "ops/schema.h"

namespace mind::ops {
namespace {

constexpr Schema kOps[] = {
    define<eq>("eq|equal(a: operand, b: operand)", "`a == b`"),
    define<ne>("ne|not_equal(a: operand, b: operand)", "`a != b`"),
    define<lt>("lt|less(a: operand, b: operand)", "`a < b`"),
    define<le>("le|less_equal(a: operand, b: operand)", "`a <= b`"),
    define<gt>("gt|greater(a: operand, b: operand)", "`a > b`"),
    define<ge>("ge|greater_equal(a: operand, b: operand)", "`a >= b`"),
    define<isnan>("isnan(x: operand)", "Whether each element is NaN."),
    define<isinf>("isinf(x: operand)", "Whether each element is infinite."),
    define<isfinite>("isfinite(x: operand)", "Whether each element is neither infinite nor NaN."),
    define<where>("where(condition|cond: bools, a|x: operand, b|y: operand)",
                  "`a` where the condition holds, and `b` elsewhere. The side that is not taken "
                  "gets no gradient."),
    define<bit_and>("logical_and(a: bools, b: bools)", "Whether neither is zero."),
    define<bit_or>("logical_or(a: bools, b: bools)", "Whether either is not zero."),
    define<bit_xor>("logical_xor(a: bools, b: bools)", "Whether exactly one is not zero."),
    define<bit_not>("logical_not(x: bools)", "Whether each element is zero."),
    define<bit_and>("bitwise_and(a: operand, b: operand)", "`a & b`"),
    define<bit_or>("bitwise_or(a: operand, b: operand)", "`a | b`"),
    define<bit_xor>("bitwise_xor(a: operand, b: operand)", "`a ^ b`"),
    define<bit_not>("invert|bitwise_invert(x: operand)",
                    "Flips each bit of an integer, or a bool."),
    define<shift_left>("left_shift|bitwise_left_shift(a: operand, b: operand)", "`a << b`"),
    define<shift_right>("right_shift|bitwise_right_shift(a: operand, b: operand)",
                        "`a >> b`, which keeps the sign."),
};

}  // namespace

Family logic_family() { return {"Comparisons and bits", kOps}; }

}  // namespace mind::ops
