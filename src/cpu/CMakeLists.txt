target_sources(einloom_internal PRIVATE
  gett/blocking.cpp
  gett/box_tables.cpp
  gett/cost.cpp
  gett/engine.cpp
  gett/planner.cpp
  gett/scheme.cpp
  gett/worker.cpp
  plan/plan.cpp
  runtime/machine.cpp
  runtime/processors.cpp
  runtime/threads.cpp
)
add_subdirectory(kernels)
