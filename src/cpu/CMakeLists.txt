target_sources(einloom_internal PRIVATE
  plan/plan.cpp
  runtime/machine.cpp
  runtime/processors.cpp
  runtime/threads.cpp
)
add_subdirectory(kernels)
