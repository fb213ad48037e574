add_library(einloom_test_support STATIC
  case.cpp check_operation.cpp check_planner.cpp guarded_buffer.cpp oracle.cpp random_case.cpp
  workbench.cpp)
einloom_apply_settings(einloom_test_support)
target_include_directories(einloom_test_support PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(einloom_test_support PUBLIC einloom_internal)
