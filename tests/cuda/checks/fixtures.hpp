#pragma once

// What the checks of the public interface share.

#include <functional>
#include <string>
#include <string_view>

#include <einloom/einloom.hpp>

#include "cuda/checks/checks.hpp"
#include "cuda/runtime/status.hpp"

namespace einloom::test {

using detail::cuda::check;
using OnGpu = Tensor<float, CudaDevice>;

inline OnGpu filled(const Shape& shape, float value) {
  OnGpu tensor(shape);
  fill(tensor, value);
  return tensor;
}

inline bool all_are(const OnGpu& tensor, float value) {
  Tensor<float> wanted(tensor.shape());
  fill(wanted, value);
  return allclose(tensor.to<Host>(), wanted, 0, 0);
}

template <class Error, class Action>
void expect_refusal(std::string_view text, Action action) {
  try {
    action();
  } catch (const Error& error) {
    return expect(std::string_view(error.what()).find(text) != std::string_view::npos,
                  error.what());
  }
  expect(false, "nothing was thrown about " + std::string(text));
}

/// A stream as a framework makes it: not ordered with the default one.
class ForeignStream {
 public:
  ForeignStream() { EINLOOM_CUDA_CHECK(cudaStreamCreateWithFlags, &native, cudaStreamNonBlocking); }
  ForeignStream(const ForeignStream&) = delete;
  ForeignStream& operator=(const ForeignStream&) = delete;
  ~ForeignStream() { cudaStreamDestroy(native); }

  Stream borrowed() const { return Stream::from_cuda(native); }

  cudaStream_t native = nullptr;
};

/// What `queue` puts on a stream, captured.
class Graph {
 public:
  Graph(const Stream& stream, const std::function<void()>& queue)
      : stream_(detail::cuda::as_stream(stream.native_handle())) {
    EINLOOM_CUDA_CHECK(cudaStreamBeginCapture, stream_, cudaStreamCaptureModeGlobal);
    try {
      queue();
    } catch (...) {
      cudaStreamEndCapture(stream_, &graph_);  // or every later check would fail too
      throw;
    }
    EINLOOM_CUDA_CHECK(cudaStreamEndCapture, stream_, &graph_);
    EINLOOM_CUDA_CHECK(cudaGraphInstantiate, &runnable_, graph_, 0ULL);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() {
    cudaGraphExecDestroy(runnable_);
    cudaGraphDestroy(graph_);
  }

  /// Waits for them too.
  void launch(int times) const {
    for (int i = 0; i < times; ++i) EINLOOM_CUDA_CHECK(cudaGraphLaunch, runnable_, stream_);
    EINLOOM_CUDA_CHECK(cudaStreamSynchronize, stream_);
  }

 private:
  cudaStream_t stream_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t runnable_ = nullptr;
};

}  // namespace einloom::test
