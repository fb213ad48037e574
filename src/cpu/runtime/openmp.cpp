#include "cpu/runtime/openmp.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

namespace einloom::detail::cpu {
namespace {

using namespace std::chrono_literals;

/// How often to look for a team that we have not met. It doubles with each false alarm.
constexpr auto census_interval = 10ms;
constexpr int most_false_alarms = 10;
/// Our own jobs keep a borrowed team awake, so at times we leave it alone for longer than it spins,
/// to see whether its owner still uses it. While it does, the time between rests doubles.
constexpr auto rest = 25ms;
constexpr auto first_loan = 250ms;
constexpr int most_rests = 4;

pid_t this_thread() { return static_cast<pid_t>(syscall(SYS_gettid)); }

/// Whether it is on a processor at this moment. Nothing if it has ended.
std::optional<bool> is_running(pid_t thread) {
  // What `pthread_getcpuclockid` would give, had we the thread's handle.
  const auto clock = static_cast<clockid_t>(~static_cast<unsigned>(thread) << 3 | 6);
  timespec before{};
  timespec after{};
  if (clock_gettime(clock, &before) != 0 || clock_gettime(clock, &after) != 0) return std::nullopt;
  return before.tv_nsec != after.tv_nsec;
}

std::vector<pid_t> other_threads() {
  std::vector<pid_t> threads;
  std::error_code none_to_list;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task", none_to_list))
    threads.push_back(std::stoi(entry.path().filename()));
  std::erase(threads, getpid());
  return threads;
}

/// In a forked child, GCC's runtime would wait for ever for its parent's team. The fork may have
/// come before we were loaded, so we ask the kernel, whose flags for a process tell.
bool may_be_forked() {
  constexpr unsigned forked_without_exec = 0x40;
  constexpr int fields_between_name_and_flags = 6;
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status, '\0');
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  for (int i = 0; i < fields_between_name_and_flags; ++i) fields >> status;
  unsigned flags = 0;
  return !(fields >> flags) || (flags & forked_without_exec) != 0;
}

}  // namespace

Team::Team(const Library& runtime)
    : runtime_(runtime),
      thread_number_(runtime.function<int()>("omp_get_thread_num")),
      max_threads_(runtime.function<int()>("omp_get_max_threads")),
      level_(runtime.function<int()>("omp_get_level")) {
  if (thread_number_ != nullptr && max_threads_ != nullptr && level_ != nullptr)
    parallel_ = runtime.function<std::remove_pointer_t<decltype(parallel_)>>("GOMP_parallel");
}

void OpenMpTeams::survey() {
  const Libraries runtimes = find_libraries(openmp_names);
  if (!runtimes[0] || may_be_forked()) return;
  for (std::size_t i = 0; i < runtimes.size() && runtimes[i]; ++i) {
    if (teams_[i].runtime_ != runtimes[i]) teams_[i] = Team(runtimes[i]);
  }
}

const Team* OpenMpTeams::borrow(bool is_quiet) {
  if (!teams_[0].runtime_ || this_thread() != getpid()) return nullptr;
  const Clock::time_point now = Clock::now();
  const Team* team = spinning();
  if (team == nullptr && is_quiet && now >= next_census_) {
    meet_strangers(now);
    team = spinning();
  }
  if (team == nullptr) last_loan_ = {};
  return team != nullptr && !must_rest(now) ? team : nullptr;
}

const Team* OpenMpTeams::spinning() {
  for (Team& team : teams_) {
    if (team.worker_ == 0) continue;
    const std::optional<bool> is_awake = is_running(team.worker_);
    if (!is_awake) team.worker_ = 0;
    if (is_awake == true && team.can_open_region()) return &team;
  }
  return nullptr;
}

// Only a region tells which threads are a team's, and it starts a team where there is none. That
// would break a later fork, so we open one only if some thread is running that could be the team's.
void OpenMpTeams::meet_strangers(Clock::time_point now) {
  next_census_ = now + census_interval * (1 << false_alarms_);
  const auto is_unmet = [](const Team& team) {
    return team.worker_ == 0 && team.can_open_region();
  };
  if (std::ranges::none_of(teams_, is_unmet)) return;
  const std::vector<pid_t> threads = other_threads();
  if (std::ranges::none_of(threads, [](pid_t thread) { return is_running(thread) == true; }))
    return;

  for (Team& team : teams_) {
    if (!is_unmet(team)) continue;
    std::atomic<pid_t> worker = 0;
    team.run([&](int thread) {
      if (thread == 1) worker = this_thread();
    });
    if (std::ranges::count(threads, worker.load()) != 0) {
      team.worker_ = worker;
      return;
    }
    // There was no team, so the one that we have started is to end.
    constexpr int soft_pause = 1;
    if (const auto dismiss = team.runtime_.function<int(int)>("omp_pause_resource_all"))
      dismiss(soft_pause);
    false_alarms_ = std::min(false_alarms_ + 1, most_false_alarms);
  }
}

bool OpenMpTeams::must_rest(Clock::time_point now) {
  if (now - last_loan_ <= rest) return now >= next_rest_;
  // It is awake through no doing of ours.
  rests_ = last_loan_ == Clock::time_point() ? 0 : std::min(rests_ + 1, most_rests);
  next_rest_ = now + first_loan * (1 << rests_);
  return false;
}

}  // namespace einloom::detail::cpu
