target_sources(einloom_internal PRIVATE
  anneal.cpp
  cuts.cpp
  equation.cpp
  graph.cpp
  greedy.cpp
  layouts.cpp
  monitor.cpp
  network.cpp
  network_plan.cpp
  optimal.cpp
  path.cpp
  print.cpp
  refine.cpp
  schedule.cpp
  search.cpp
  slicing.cpp
  trial.cpp)
