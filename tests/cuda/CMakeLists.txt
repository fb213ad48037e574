einloom_add_test(cuda_absence_test absence_test.cpp)

if(EINLOOM_CUDA)
  add_subdirectory(checks)
  add_subdirectory(emulator)
  einloom_add_test(cuda_emulated_test emulated_test.cpp emulated_runtime_test.cpp routes_test.cpp)
  target_link_libraries(cuda_emulated_test PRIVATE
    einloom_emulator einloom_emulated_kernels einloom_cuda_checks)
endif()
