# One example program, which is also a test: einloom_add_example(name source [test arguments...]).
function(einloom_add_example name source)
  add_executable(${name} ${source})
  einloom_apply_settings(${name})
  target_link_libraries(${name} PRIVATE einloom_internal)
  if(EINLOOM_BUILD_TESTS)
    add_test(NAME ${name} COMMAND ${name} ${ARGN})
  else()
    set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

einloom_add_example(einloom_demo demo.cpp 5 19)
