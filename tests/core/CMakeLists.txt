einloom_add_test(core_test values_test.cpp)
