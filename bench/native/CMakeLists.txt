find_package(benchmark REQUIRED)

# One Google Benchmark program: einloom_add_benchmark(bench_name source...).
# `python -m bench native` runs them all.
function(einloom_add_benchmark name)
  add_executable(${name} ${ARGN})
  einloom_apply_settings(${name})
  target_link_libraries(${name} PRIVATE einloom_internal benchmark::benchmark_main)
endfunction()

einloom_add_benchmark(bench_operations operations.cpp)

# It draws its problems as the tests do.
set(support "${PROJECT_SOURCE_DIR}/tests/support")
einloom_add_benchmark(bench_regret regret.cpp
  ${support}/case.cpp ${support}/oracle.cpp ${support}/random_case.cpp)
target_include_directories(bench_regret PRIVATE "${PROJECT_SOURCE_DIR}/tests")
einloom_add_benchmark(bench_einsum einsum.cpp)
einloom_add_benchmark(bench_tensors tensors.cpp ${support}/allocation_counter.cpp)
target_include_directories(bench_tensors PRIVATE "${PROJECT_SOURCE_DIR}/tests")
