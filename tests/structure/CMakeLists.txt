einloom_add_test(structure_test interface_test.cpp orbits_test.cpp pairing_test.cpp)
