find_package(benchmark REQUIRED)

# One Google Benchmark program: einloom_add_benchmark(bench_name source...).
# `python -m bench native` runs them all.
function(einloom_add_benchmark name)
  add_executable(${name} ${ARGN})
  einloom_apply_settings(${name})
  target_link_libraries(${name} PRIVATE einloom_internal benchmark::benchmark_main)
endfunction()

