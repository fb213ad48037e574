#pragma once

// <einloom/einloom.hpp> is the whole public interface, apart from files: see <einloom/io.hpp>.
//
// Unless a declaration says otherwise:
// - Functions and const members may be called from several threads at once. Anything else needs
//   the object, and any elements that it writes, to itself.
// - Whatever is not `noexcept` may throw `std::bad_alloc`. Other exceptions are those of
//   <einloom/errors.hpp>, and arguments are checked before anything is written.
// - Names in `einloom::detail` are not public, and may change in any release.

#include <einloom/arithmetic.hpp>
#include <einloom/block_sparse.hpp>
#include <einloom/device.hpp>
#include <einloom/dtype.hpp>
#include <einloom/einsum.hpp>
#include <einloom/errors.hpp>
#include <einloom/executor.hpp>
#include <einloom/layout.hpp>
#include <einloom/memory_resource.hpp>
#include <einloom/op.hpp>
#include <einloom/operations.hpp>
#include <einloom/options.hpp>
#include <einloom/pool.hpp>
#include <einloom/runtime.hpp>
#include <einloom/scalar.hpp>
#include <einloom/shape.hpp>
#include <einloom/stream.hpp>
#include <einloom/symmetric.hpp>
#include <einloom/tensor.hpp>
#include <einloom/tensor_ref.hpp>
