# Defines EINLOOM_CUDA, on by default where nvcc is found, and enables the language for it.
if(NOT DEFINED EINLOOM_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(CMAKE_CUDA_COMPILER)
  set(einloom_nvcc_found ON)
else()
  set(einloom_nvcc_found OFF)
endif()
option(EINLOOM_CUDA "Build the CUDA back end" ${einloom_nvcc_found})

if(EINLOOM_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Machine code for Ampere and Hopper, and Hopper's PTX for the chips after it.
    set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "GPU architectures to build for")
  endif()
  enable_language(CUDA)
  if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)  # CMake learned of nvcc's C++20 in 3.25.2
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
  find_package(CUDAToolkit 12.0 REQUIRED)
endif()
