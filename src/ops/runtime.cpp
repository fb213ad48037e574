#include <einloom/runtime.hpp>

#include <einloom/executor.hpp>

#include "backend/backend.hpp"
#include "core/message.hpp"
#include "cpu/runtime/machine.hpp"
#include "cpu/runtime/threads.hpp"

namespace einloom {

using namespace detail;

int get_num_threads() { return cpu::num_threads(); }

void set_num_threads(int threads) { cpu::set_num_threads(threads); }

Executor* set_executor(Executor* executor) noexcept { return cpu::set_executor(executor); }

Info info() {
  const cpu::Machine& machine = cpu::this_machine();
  const Runtime& runtime = runtime_of(Device::cuda());
  const Availability gpus = runtime.availability();
  Info result{.version = EINLOOM_VERSION,
              .isa = cpu::isa_name(machine),
              .threads = cpu::num_threads(),
              .l1_bytes = machine.l1.bytes,
              .l2_bytes = machine.l2.bytes,
              .l3_bytes = machine.l3.bytes,
              .has_sleef = EINLOOM_HAS_SLEEF,
              .has_cuda = gpus.built,
              .why_no_gpu = gpus.why_not,
              .why_no_cublas = gpus.device_count > 0 ? runtime.why_no_blas() : gpus.why_not};
  for (int index = 0; index < gpus.device_count; ++index) {
    result.gpus.push_back({runtime.device_name(index), runtime.capacity(index)});
  }
  return result;
}

std::string to_string(const Info& info) {
  std::string text = concat(
      "einloom ", info.version, "\nisa: ", info.isa, "\nthreads: ", info.threads, "\ncaches: L1 ",
      format_bytes(info.l1_bytes), ", L2 ", format_bytes(info.l2_bytes), ", L3 ",
      format_bytes(info.l3_bytes), "\nvector math: ", info.has_sleef ? "SLEEF" : "libm");
  if (info.gpus.empty()) return concat(text, "\ncuda: unavailable: ", info.why_no_gpu);
  for (std::size_t index = 0; index < info.gpus.size(); ++index) {
    const Info::Gpu& gpu = info.gpus[index];
    text += concat("\ncuda:", index, ": ", gpu.name, ", ", format_bytes(gpu.memory_bytes));
  }
  return concat(text, "\ncuBLAS: ", info.why_no_cublas.empty() ? "available" : "unavailable: ",
                info.why_no_cublas);
}

}  // namespace einloom
