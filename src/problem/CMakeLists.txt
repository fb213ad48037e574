target_sources(einloom_internal PRIVATE
  canonical.cpp formula.cpp labels.cpp launch_info.cpp loop.cpp overlap.cpp partition.cpp
  problem.cpp program.cpp sequence.cpp twins.cpp)
