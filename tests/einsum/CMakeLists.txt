einloom_add_test(einsum_test
  einsum_test.cpp
  equation_test.cpp
  fusion_test.cpp
  planning_test.cpp
  tracks_test.cpp)
