# A user's project. It finds an installed einloom, or fetches one from EINLOOM_GIT_URL.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(EINLOOM_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(einloom GIT_REPOSITORY "${EINLOOM_GIT_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(einloom)
else()
  find_package(einloom 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE einloom::einloom)
