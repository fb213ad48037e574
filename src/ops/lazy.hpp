#pragma once

#include <atomic>
#include <memory>

namespace einloom::detail {

/// A value that is made on first use. Threads that race each make one and all but one discard it,
/// so there is no lock, and none that a forked child could inherit held.
template <class T>
class Lazy {
 public:
  Lazy() = default;
  Lazy(const Lazy&) = delete;
  Lazy& operator=(const Lazy&) = delete;
  ~Lazy() { delete value_.load(std::memory_order_acquire); }

  template <class Make>
  const T& get(const Make& make) const {
    const T* value = value_.load(std::memory_order_acquire);
    if (value != nullptr) return *value;
    auto made = std::make_unique<const T>(make());
    if (!value_.compare_exchange_strong(value, made.get(), std::memory_order_acq_rel))
      return *value;
    return *made.release();
  }

 private:
  mutable std::atomic<const T*> value_ = nullptr;
};

}  // namespace einloom::detail
