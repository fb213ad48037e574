if(EINLOOM_IO_ENABLED)
  einloom_add_test(io_test io_test.cpp)
  target_link_libraries(io_test PRIVATE einloom_io)
endif()
