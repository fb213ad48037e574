// Finding cuBLAS, in a program without the emulator, which would be found first.

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/message.hpp"
#include "cuda/runtime/cublas.hpp"
#include "cuda/runtime/cublas_location.hpp"
#include "cuda/runtime/runtime.hpp"

namespace einloom::detail::cuda {
namespace {

using testing::HasSubstr;

std::string mapped_files() {
  std::ostringstream text;
  text << std::ifstream("/proc/self/maps").rdbuf();
  return text.str();
}

// One test, since each stage changes the process for good.
TEST(CublasLocation, PrefersALoadedCopyAndThenAWheelsAndLoadsNeither) {
  EXPECT_EQ(runtime.why_no_blas().empty(), !locate_cublas().empty());
  EXPECT_THAT(mapped_files(), testing::Not(HasSubstr("libcublas")));

  const std::filesystem::path wheel = concat(testing::TempDir(), "einloom_wheel_", getpid());
  std::filesystem::create_directory(wheel);
  std::ofstream(wheel / "libcublas.so.12") << "not a library";
  runtime.look_for_blas_in("/no/such/directory");
  runtime.look_for_blas_in(wheel.native());
  EXPECT_EQ(locate_cublas(), wheel / "libcublas.so.12");
  EXPECT_EQ(runtime.why_no_blas(), "");

  EXPECT_FALSE(queue_gemm(0, {}, {}));
  EXPECT_THAT(runtime.why_no_blas(), HasSubstr("could not be opened"));

  ASSERT_NE(dlopen(EINLOOM_EMPTY_CUBLAS, RTLD_NOW), nullptr) << dlerror();
  EXPECT_EQ(locate_cublas(), "libcublas.so.12");
  std::filesystem::remove_all(wheel);
}

}  // namespace
}  // namespace einloom::detail::cuda
