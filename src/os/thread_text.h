#pragma once

#include <pthread.h>

#include <cstdlib>
#include <cstring>
#include <new>
#include <string>

namespace mind::os {

// A text for each thread, and each `Purpose`. A thread_local string would do, but glibc aborts if
// it has no memory to note that string's destructor.
template <class Purpose>
class ThreadText {
 public:
  static const char* get() { return text_; }
  static void set_constant(const char* text) { text_ = text; }

  static void set(const std::string& text) {
    pthread_once(&once_, [] { has_key_ = pthread_key_create(&key_, release) == 0; });
    if (!has_key_) throw std::bad_alloc();
    void* const old = pthread_getspecific(key_);
    char* const copy = strdup(text.c_str());
    if (copy == nullptr || pthread_setspecific(key_, copy) != 0) {
      std::free(copy);
      throw std::bad_alloc();
    }
    std::free(old);
    text_ = copy;
  }

 private:
  static void release(void* copy) {
    text_ = "";
    std::free(copy);
  }

  static inline constinit thread_local const char* text_ = "";
  static inline pthread_once_t once_ = PTHREAD_ONCE_INIT;
  static inline pthread_key_t key_;
  static inline bool has_key_ = false;
};

}  // namespace mind::os
