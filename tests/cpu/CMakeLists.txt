einloom_add_test(gett_test gett_test.cpp matrix_unit_test.cpp)
einloom_add_test(panel_test panel_test.cpp)
einloom_add_test(chain_test chain_test.cpp)
einloom_add_test(grouped_test grouped_test.cpp ../support/allocation_counter.cpp)
einloom_add_test(many_cores_test many_cores_test.cpp)
einloom_add_test(map_reduce_test map_reduce_test.cpp row_kernels_test.cpp)
einloom_add_test(runtime_test runtime_test.cpp executor_test.cpp)
einloom_add_test(engine_guarantees_test engine_guarantees_test.cpp boundaries_test.cpp)

# OpenMP's own library is not built for ThreadSanitizer, which then sees races that are not there.
find_package(OpenMP QUIET)
if(OpenMP_CXX_FOUND AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  einloom_add_test(openmp_test openmp_test.cpp)
  target_link_libraries(openmp_test PRIVATE OpenMP::OpenMP_CXX)
  set_target_properties(openmp_test PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
else()
  message(STATUS "Leaving out openmp_test, which needs OpenMP")
endif()

get_property(tables GLOBAL PROPERTY EINLOOM_BUILT_TABLES)
foreach(table IN LISTS tables)
  add_test(NAME kernel_symbols_${table} COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DTABLE=${table}
    "-DOBJECTS=$<TARGET_OBJECTS:einloom_kernels_${table}>"
    -P ${CMAKE_CURRENT_SOURCE_DIR}/kernel_symbols.cmake)
endforeach()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$" AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_test(NAME neon_hot_loops COMMAND_EXPAND_LISTS COMMAND python3
    ${CMAKE_CURRENT_SOURCE_DIR}/hot_loops.py ${CMAKE_OBJDUMP}
    "$<TARGET_OBJECTS:einloom_kernels_portable>")
endif()
