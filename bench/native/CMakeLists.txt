find_package(benchmark REQUIRED)

# One Google Benchmark program: einloom_add_benchmark(bench_name source...).
# `python -m bench native` runs them all.
function(einloom_add_benchmark name)
  add_executable(${name} ${ARGN})
  einloom_apply_settings(${name})
  target_link_libraries(${name} PRIVATE einloom_internal benchmark::benchmark_main)
endfunction()

einloom_add_benchmark(bench_operations operations.cpp)

# Two programs draw their problems as the tests do.
set(support "${PROJECT_SOURCE_DIR}/tests/support")
add_library(einloom_random_cases STATIC
  ${support}/case.cpp ${support}/oracle.cpp ${support}/random_case.cpp ${support}/tangles.cpp)
einloom_apply_settings(einloom_random_cases)
target_include_directories(einloom_random_cases PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(einloom_random_cases PUBLIC einloom_internal)
einloom_add_benchmark(bench_regret regret.cpp)
target_link_libraries(bench_regret PRIVATE einloom_random_cases)

add_executable(fit_weights fit_weights.cpp)
einloom_apply_settings(fit_weights)
target_link_libraries(fit_weights PRIVATE einloom_random_cases)

einloom_add_benchmark(bench_einsum einsum.cpp)
einloom_add_benchmark(bench_tensors tensors.cpp ${support}/allocation_counter.cpp)
target_include_directories(bench_tensors PRIVATE "${PROJECT_SOURCE_DIR}/tests")
