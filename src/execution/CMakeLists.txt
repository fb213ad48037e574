target_sources(einloom_internal PRIVATE
  bind.cpp converting.cpp einsum.cpp encoding.cpp overlap.cpp plan_cache.cpp run.cpp stages.cpp
  state.cpp step_problem.cpp tracks.cpp twin_operands.cpp)
