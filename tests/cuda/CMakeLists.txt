einloom_add_test(cuda_absence_test absence_test.cpp)

if(EINLOOM_CUDA)
  add_subdirectory(checks)
  add_subdirectory(emulator)
  einloom_add_test(cuda_emulated_test
    cublas_test.cpp emulated_test.cpp emulated_runtime_test.cpp routes_test.cpp traffic_test.cpp)
  target_compile_definitions(cuda_emulated_test PRIVATE
    "EINLOOM_CASES=\"${PROJECT_SOURCE_DIR}/bench/cases\"")
  target_link_libraries(cuda_emulated_test PRIVATE
    einloom_emulator einloom_emulated_kernels einloom_cuda_checks)
  set_tests_properties(cuda_emulated_test PROPERTIES COST 100)  # the longest, so it starts first

  # A library with the name of another version of cuBLAS, and nothing in it.
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_library(einloom_empty_cublas SHARED "${CMAKE_CURRENT_BINARY_DIR}/empty.cpp")
  set_target_properties(einloom_empty_cublas PROPERTIES OUTPUT_NAME cublas SOVERSION 12)
  einloom_add_test(cublas_location_test cublas_location_test.cpp)
  add_dependencies(cublas_location_test einloom_empty_cublas)
  target_compile_definitions(cublas_location_test PRIVATE
    "EINLOOM_EMPTY_CUBLAS=\"$<TARGET_FILE:einloom_empty_cublas>\"")
endif()
