#pragma once

#include <list>

#include "base/fork.h"

namespace mind::engines {

// Objects that serve one caller at a time. There are as many as there have been callers at once.
template <class T>
class Spares {
 public:
  class Loan {
   public:
    // If none is idle, it makes one from the arguments.
    template <class... Arguments>
    explicit Loan(Spares& from, const Arguments&... arguments) : from_(from) {
      {
        const std::lock_guard lock(from.mutex_);
        if (!from.idle_.empty()) held_.splice(held_.begin(), from.idle_, from.idle_.begin());
      }
      if (held_.empty()) held_.emplace_back(arguments...);
    }
    ~Loan() {
      const std::lock_guard lock(from_.mutex_);
      from_.idle_.splice(from_.idle_.begin(), held_);
    }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

    T* operator->() { return &held_.front(); }

   private:
    Spares& from_;
    std::list<T> held_;
  };

 private:
  Mutex mutex_;
  std::list<T> idle_;
};

}  // namespace mind::engines
