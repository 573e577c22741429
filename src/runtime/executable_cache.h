// The executables of one program, for whatever extents it is called with.
//
// The first call is compiled for its own extents, which gives the fastest code where there will be
// no others. From then on, each extent that has varied is a symbol, unless it is 0 or 1, and
// extents that have always been equal share one. So a new shape mostly only binds a plan.
#pragma once

#include <list>
#include <map>

#include "base/fork.h"
#include "ir/source.h"
#include "runtime/executable.h"

namespace mind {

// A model compiled for one set of input shapes.
struct Specialization {
  std::shared_ptr<const Executable> executable;
  std::vector<std::string> output_names;
};

// A bound plan is quick to make again, so few are kept. The latest of each kind always is.
inline constexpr int64_t kMostBoundBytes = 2 << 20;
inline constexpr int64_t kMostCompiledBytes = 64 << 20;

// Code for extents of 0 and 1 has much less to do, and would take a guard at every broadcast.
inline constexpr int64_t kLeastSymbolic = 2;

// Decides which extents of a call are to be symbols, from the calls before it.
class ExtentHistory {
 public:
  // For each extent: itself if it stays fixed, and otherwise -1 - the number of its symbol.
  std::vector<int64_t> generalize(List<int64_t> extents);

 private:
  std::vector<int64_t> first_;
  std::vector<size_t> leaders_;  // The first position that has always had the same extent.
  std::vector<bool> has_varied_;
};

// Any thread may call any method.
class ExecutableCache {
 public:
  using Key = std::vector<int64_t>;
  // Stages the program for the extents at the start of a key, which may have become symbols.
  using Stage = FunctionRef<Program(List<Dim>)>;

  // One name for each extent. A key may go on with other numbers, which are never symbols.
  ExecutableCache(CompileOptions options, std::vector<std::string> names)
      : options_(std::move(options)), names_(std::move(names)) {}

  // It gives none whose segments are among `rejected`: see `UnmetGuard`.
  std::shared_ptr<const Specialization> find(const Key& key, Stage stage, PassLog* log = nullptr,
                                             List<const Segments*> rejected = {});
  // Null where `find` would have to stage the program.
  std::shared_ptr<const Specialization> find_compiled(const Key& key,
                                                      List<const Segments*> rejected = {});

  struct Statistics {
    int64_t executables = 0;   // That are kept now.
    int64_t compilations = 0;  // Since the start.
  };
  Statistics statistics() const;

 private:
  struct Family;
  struct Bound {
    Key key;
    std::shared_ptr<const Specialization> specialization;
    int64_t bytes;
  };

  std::shared_ptr<Family> compile(const Key& key, const Key& pattern, Stage stage,
                                  PassLog* log) const;
  void add(const std::shared_ptr<Family>& family);
  void add(const Key& key, const std::shared_ptr<const Specialization>& specialization);

  const CompileOptions options_;
  const std::vector<std::string> names_;

  mutable Mutex mutex_;
  ExtentHistory history_;
  bool stages_symbols_ = true;
  int64_t compilations_ = 0;
  // In both lists, the most recently used comes first.
  std::list<std::shared_ptr<Family>> families_;
  std::list<Bound> bound_;
  std::map<Key, std::list<Bound>::iterator> bound_by_key_;
  int64_t bound_bytes_ = 0;
};

}  // namespace mind
