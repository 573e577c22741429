#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <thread>

#include "base/error.h"
#include "os/affinity.h"
#include "os/cgroup.h"
#include "threads/interrupt.h"
#include "threads/pool.h"

namespace mind::threads {
namespace {

bool runs_each_task_once(int threads, int64_t tasks) {
  std::vector<uint8_t> runs(tasks);
  std::vector<std::atomic<bool>> in_use(threads);
  std::atomic<bool> good = true;
  parallel_for(threads, tasks, [&](int64_t index, int worker) {
    if (worker >= threads || in_use[worker].exchange(true)) {
      good = false;
      return;
    }
    ++runs[index];
    in_use[worker] = false;
  });
  return good && std::ranges::count(runs, 1) == tasks;
}

// Returns only if `threads` threads really run at once.
void on_every_thread(int threads, FunctionRef<void(int)> body) {
  std::atomic<int> arrived = 0;
  parallel_for(threads, threads, [&](int64_t, int worker) {
    body(worker);
    for (++arrived; arrived < threads;) std::this_thread::yield();
  });
}

bool holds_in_child(FunctionRef<bool()> check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(Pool, RunsEachTaskOnceAsTheThreadCountChanges) {
  for (int round = 0; round < 3000; ++round) {
    ASSERT_TRUE(runs_each_task_once(1 + round * 5 % 9, round % 41));
  }
  EXPECT_TRUE(runs_each_task_once(3, 2'500'001));
  EXPECT_TRUE(runs_each_task_once(kMaxThreads + 9, 1000));
}

TEST(Pool, TakesConcurrentAndNestedCallers) {
  std::atomic<int> failures = 0;
  const auto call = [&] {
    for (int round = 0; round < 300; ++round) {
      parallel_for(3, 4, [&](int64_t, int) { failures += !runs_each_task_once(2, 9); });
    }
  };
  std::thread other(call);
  call();
  other.join();
  EXPECT_EQ(failures, 0);
}

TEST(Pool, WorkersBlockSignalsAndRoundToNearest) {
  EXPECT_TRUE(holds_in_child([] {
    std::fesetround(FE_UPWARD);
    std::atomic<int> good = 0;
    on_every_thread(7, [&](int worker) {
      sigset_t mask;
      pthread_sigmask(SIG_SETMASK, nullptr, &mask);
      const volatile float tiny = 1e-20F;
      good += sigismember(&mask, SIGINT) == (worker > 0) && (1 + tiny == 1) == (worker > 0);
    });
    return good == 7;
  }));
}

TEST(Pool, IdleWorkersSleepAndWakeAgain) {
  std::atomic<pid_t> id = 0;
  on_every_thread(7, [&](int worker) {
    if (worker == 6) id = gettid();
  });
  for (std::string state; state != "S"; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    std::ifstream stat(cat("/proc/self/task/", id.load(), "/stat"));
    ASSERT_TRUE(stat >> state >> state >> state);
  }
  std::atomic<int> awake = 0;
  on_every_thread(7, [&](int) { ++awake; });
  EXPECT_EQ(awake, 7);
}

TEST(Pool, SurvivesForkInTheMiddleOfAJob) {
  std::atomic<bool> stop = false;
  std::thread other([&] {
    while (!stop) EXPECT_TRUE(runs_each_task_once(3, 50));
  });
  for (int round = 0; round < 10; ++round) {
    EXPECT_TRUE(holds_in_child([] {
      on_every_thread(3, [](int) {});
      return runs_each_task_once(4, 100);
    }));
  }
  stop = true;
  other.join();
}

TEST(Pool, WorksAloneWhenThreadsCannotBeCreated) {
  EXPECT_TRUE(holds_in_child([] {
    pthread_attr_t impossible;
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, size_t{1} << 60);
    pthread_setattr_default_np(&impossible);
    reserve(4);
    std::atomic<int> on_caller = 0;
    parallel_for(4, 100, [&](int64_t, int worker) { on_caller += worker == 0; });
    return on_caller == 100;
  }));
}

TEST(AwayFrom, LeavesACpuAndRestoresTheMask) {
  const auto mask = [] {
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    return cpus;
  };
  const cpu_set_t before = mask();
  {
    const int cpu = sched_getcpu();
    const os::AwayFrom away(cpu);
    EXPECT_EQ(sched_getcpu() != cpu, CPU_COUNT(&before) > 1);
  }
  const cpu_set_t after = mask();
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

TEST(ThreadCount, FollowsAffinity) {
  EXPECT_TRUE(holds_in_child([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    return sched_setaffinity(0, sizeof one, &one) == 0 && available_cpus() == 1;
  }));
}

TEST(ThreadCount, ReadsTheEnvironment) {
  setenv("MIND_THREADS", "7", 1);
  EXPECT_EQ(default_count(), 7);
  for (const char* bad : {"0", "-1", "257", "2x", "many", "99999999999999999999"}) {
    setenv("MIND_THREADS", bad, 1);
    EXPECT_THROW(default_count(), Error) << bad;
  }
  unsetenv("MIND_THREADS");
  EXPECT_EQ(default_count(), available_cpus());
}

template <class Read>
auto read_with(const char* groups, const char* mounts, std::map<std::string, std::string> files,
               Read read) {
  const std::string root = cat(testing::TempDir(), "/mind-cgroup-", getpid());
  files["/proc/self/cgroup"] = groups;
  files["/proc/self/mountinfo"] = mounts;
  for (const auto& [path, text] : files) {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text << '\n';
  }
  const auto limit = read(root);
  std::filesystem::remove_all(root);
  return limit;
}

int limit_with(const char* groups, const char* mounts, std::map<std::string, std::string> files) {
  return read_with(groups, mounts, std::move(files), os::cgroup_cpu_limit);
}

TEST(Cgroup, FindsTheLeastFreeMemoryAndCountsTheCacheAsFree) {
  const auto v2 =
      read_with("0::/a/b", "2 1 0:2 / /cg rw - cgroup2 x rw",
                {{"/cg/a/memory.max", "1000"},
                 {"/cg/a/memory.current", "950"},
                 {"/cg/a/memory.stat", "file 400\nshmem 250\ninactive_file 100\nactive_file 50"},
                 {"/cg/a/b/memory.max", "500"},
                 {"/cg/a/b/memory.current", "10"},
                 {"/cg/memory.max", "max"}},
                os::cgroup_memory_limit);
  EXPECT_EQ(v2.value().bytes, 1000);
  EXPECT_EQ(v2.value().free_bytes, 200);
  const auto v1 = [](const char* limit) {
    return read_with("4:memory:/job\n0::/", "2 1 0:2 /job /cg rw - cgroup x rw,memory",
                     {{"/cg/memory.limit_in_bytes", limit},
                      {"/cg/memory.usage_in_bytes", "700"},
                      {"/cg/memory.stat", "inactive_file 1\ntotal_inactive_file 300"}},
                     os::cgroup_memory_limit);
  };
  EXPECT_EQ(v1("1000").value().free_bytes, 600);
  EXPECT_FALSE(v1("9223372036854771712"));
}

TEST(Interrupt, StopsEveryThreadAndLeavesThePoolUsable) {
  // The caller polls from its own task, and also while it waits for a worker's.
  for (const bool caller_works : {true, false}) {
    std::atomic<int> started = 0;
    const auto endless = [&](int64_t /*index*/, int worker) {
      for (++started; started < 2;) std::this_thread::yield();
      while (caller_works || worker != 0) check_interrupt();
    };
    EXPECT_THROW(run_interruptibly([] { fail(Code::kInterrupted, "stop"); },
                                   [&] { parallel_for(2, 2, endless); }),
                 Error);
    std::atomic<int> done = 0;
    parallel_for(2, 100, [&](int64_t /*index*/, int /*worker*/) {
      check_interrupt();
      ++done;
    });
    EXPECT_EQ(done, 100);
  }
}

TEST(Cgroup, TakesTheTightestV2Ancestor) {
  const char* mounts = "1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:2 / /cg rw shared:4 - cgroup2 x rw";
  EXPECT_EQ(limit_with("0::/", mounts, {{"/cg/cpu.max", "200000 100000"}}), 2);
  EXPECT_EQ(limit_with("0::/", mounts, {{"/cg/cpu.max", "1000 100000"}}), 1);
  EXPECT_EQ(limit_with("0::/a/b:c/d", mounts,
                       {{"/cg/a/cpu.max", "800000 100000"},
                        {"/cg/a/b:c/cpu.max", "250000 100000"},
                        {"/cg/a/b:c/d/cpu.max", "max 100000"},
                        {"/cg/other/cpu.max", "100000 100000"}}),
            3);
  for (const char* none : {"max 100000", "", "5", "5 0", "nonsense"}) {
    EXPECT_EQ(limit_with("0::/", mounts, {{"/cg/cpu.max", none}}), 0) << none;
  }
  EXPECT_EQ(limit_with("junk", " - cgroup", {}), 0);
}

TEST(Cgroup, FindsV1BelowAContainersMount) {
  EXPECT_EQ(limit_with("5:cpuset:/x\n4:cpu,cpuacct:/box/7/job\n0::/",
                       "3 1 0:3 / /set rw - cgroup cgroup rw,cpuset\n"
                       "4 1 0:4 /box/7 /c\\040g rw - cgroup cgroup rw,cpu,cpuacct",
                       {{"/set/cpu.cfs_quota_us", "1"},
                        {"/set/cpu.cfs_period_us", "1"},
                        {"/c g/cpu.cfs_quota_us", "-1"},
                        {"/c g/job/cpu.cfs_quota_us", "200000"},
                        {"/c g/job/cpu.cfs_period_us", "50000"}}),
            4);
}

}  // namespace
}  // namespace mind::threads
