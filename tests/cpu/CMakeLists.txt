einloom_add_test(gett_test gett_test.cpp matrix_unit_test.cpp)
einloom_add_test(map_reduce_test map_reduce_test.cpp row_kernels_test.cpp runtime_test.cpp)

get_property(tables GLOBAL PROPERTY EINLOOM_BUILT_TABLES)
foreach(table IN LISTS tables)
  add_test(NAME kernel_symbols_${table} COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DTABLE=${table}
    "-DOBJECTS=$<TARGET_OBJECTS:einloom_kernels_${table}>"
    -P ${CMAKE_CURRENT_SOURCE_DIR}/kernel_symbols.cmake)
endforeach()
