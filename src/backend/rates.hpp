#pragma once

namespace einloom::detail {

/// The nominal speed of a kind of device, by which path search compares trees and sets its effort.
///
/// They are constants, never measured, and the same for any number of threads: processes that plan
/// one einsum separately must find the same path and the same slices.
struct Rates {
  double multiply_adds_per_second;
  /// The multiply-adds that take as long as reading or writing one element beyond the caches. A
  /// higher figure buys smaller intermediates with more arithmetic.
  double traffic_weight;
  /// The most elements that a fused run of steps may have in an intermediate, for each index of
  /// the labels that it carries. Zero if the device fuses nothing.
  double fused_elements = 0;
};

}  // namespace einloom::detail
