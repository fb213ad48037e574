einloom_add_test(gett_test gett_test.cpp)
einloom_add_test(map_reduce_test map_reduce_test.cpp)
