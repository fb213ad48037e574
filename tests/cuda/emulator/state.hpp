#pragma once

// What the parts of the emulated runtime share. Each refuses what CUDA's manual says is refused.

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "cuda/emulator/emulator.hpp"
#include "support/guarded_buffer.hpp"

namespace einloom::emulator {

using Access = test::GuardedBuffer::Access;
using Work = std::function<void()>;

inline constexpr int device_count = 2;
inline constexpr int every_device = -1;

struct Task {
  std::vector<std::shared_ptr<Task>> after;
  Work work;
  bool is_done = false;
  int queries = 0;
};
using TaskPtr = std::shared_ptr<Task>;

struct Allocation {
  test::GuardedBuffer buffer;
  cudaMemoryType type;
  int device;
  bool is_stream_ordered;
  bool is_in_graph = false;
};

}  // namespace einloom::emulator

struct CUgraph_st {
  std::vector<einloom::emulator::Work> work;
  bool is_spoiled = false;
};
struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  int device = 0;
  bool follows_legacy = false;
  einloom::emulator::TaskPtr last;
  std::unique_ptr<CUgraph_st> capture;
};

struct CUevent_st {
  einloom::emulator::TaskPtr task;
  bool is_captured = false;
};

/// What it has mapped beyond `threshold` goes back to the device when the host next waits.
struct CUmemPoolHandle_st {
  std::size_t used = 0;
  std::size_t mapped = 0;
  std::size_t threshold = 0;
};

namespace einloom::emulator {

struct State {
  std::recursive_mutex mutex;
  std::map<std::string, int> calls;
  std::map<std::pair<std::string, int>, int> failures;  // by function and number of call
  std::map<const void*, std::unique_ptr<Allocation>> allocations;
  std::array<CUstream_st, device_count> legacy{{{.device = 0}, {.device = 1}}};
  std::vector<std::unique_ptr<CUstream_st>> streams;  // kept, since their work outlives them
  std::map<std::pair<const void*, int>, std::size_t> shared_limit;
  CUmemPoolHandle_st pool;  // of device 0
  bool is_running_graph = false;
  int waits = 0;
  int mappings = 0;
};

State& state();

inline thread_local int current_device = 0;
inline thread_local bool has_context = false;

/// Gives the calling thread the context of its current device, as most of the runtime's calls do.
void bind_context();
/// Unmaps what the pool has beyond this, and is not using.
void trim_pool(std::size_t bytes);

int attribute(cudaDeviceAttr which, int device);

/// `work`, with the memory of one device, or of `every_device`, open while it runs.
Work on_device(int device, Work work);

CUstream_st& resolve(cudaStream_t stream);
/// For a call that cannot be captured: spoils each capture that forbids it, and says if one did.
bool disturbs_capture();
cudaError_t append(CUstream_st& stream, Work work, TaskPtr also_after = {});

template <class T, class Value>
cudaError_t give(T* result, Value value) {
  *result = value;
  return cudaSuccess;
}

}  // namespace einloom::emulator

/// Opens a function of the runtime: takes the lock, binds a context, counts the call, and fails if
/// a test asked.
#define ENTER                                \
  const std::lock_guard lock(state().mutex); \
  bind_context();                            \
  if (const int status = enter(__func__)) return static_cast<cudaError_t>(status)
