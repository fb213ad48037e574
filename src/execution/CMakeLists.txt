target_sources(einloom_internal PRIVATE
  bind.cpp converting.cpp einsum.cpp encoding.cpp fusion.cpp operands.cpp overlap.cpp plan_cache.cpp
  report.cpp run.cpp stages.cpp state.cpp tracks.cpp twin_operands.cpp wires.cpp)
