einloom_add_test(gett_test gett_test.cpp)
