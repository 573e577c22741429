// The instructions that scalar code needs of a CPU.
#pragma once

#include <memory>

#include "cpu/loop/scalar_code.h"

namespace mind::cpu::loop {

// Integers live in the frame, and pass through the first three of these.
enum class Integer : uint8_t { kA, kB, kC, kFrame };
// A number below this names a float register. A call may change them all.
inline constexpr int kFloatRegisters = 16;

struct Address {
  Integer base;
  int32_t offset;
};

class Emitter {
 public:
  virtual ~Emitter() = default;

  virtual void load_float(int to, Address from, int size) = 0;
  virtual void store_float(int from, Address to, int size) = 0;
  // It fills the register with zeros.
  virtual void load_integer(Integer to, Address from, int size) = 0;
  virtual void store_integer(Integer from, Address to, int size) = 0;
  virtual void move_float(int to, int from) = 0;
  virtual void float_to_integer(Integer to, int from) = 0;  // These two keep the bits.
  virtual void integer_to_float(int to, Integer from) = 0;

  // A comparison leaves its result in kA, and kFromInteger finds its operand there.
  virtual void float_operation(Opcode op, int size, int to, int a, int b, int c) = 0;
  // Of kA, kB and kC, into kA.
  virtual void integer_operation(Opcode op) = 0;
  // kA = kA(kB, argument)
  virtual void call(int32_t argument) = 0;

  // The last two test kA.
  virtual void start_trip() = 0;
  virtual void return_unless(int32_t result) = 0;
  virtual void repeat_if() = 0;
  // It returns 0 here.
  virtual std::string finish() = 0;
};

std::unique_ptr<Emitter> x86_emitter();  // It needs AVX and FMA.
std::unique_ptr<Emitter> arm_emitter();

}  // namespace mind::cpu::loop
