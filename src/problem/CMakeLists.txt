target_sources(einloom_internal PRIVATE
  canonical.cpp chain.cpp formula.cpp group.cpp labelled.cpp labels.cpp launch_info.cpp loop.cpp overlap.cpp
  partition.cpp problem.cpp program.cpp sequence.cpp twins.cpp)
