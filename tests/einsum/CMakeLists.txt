einloom_add_test(einsum_test
  einsum_test.cpp
  equation_test.cpp
  network_case.cpp
  planning_test.cpp
  tracks_test.cpp)
