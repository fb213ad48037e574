# Fails if a kernel table's objects define a function that another table, or the rest of the library,
# could end up calling: the linker keeps one copy of each, and it may need another instruction set.
execute_process(COMMAND ${NM} --defined-only --extern-only ${OBJECTS}
  OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] [^\n]+" functions "${listing}")
if(NOT functions)
  message(FATAL_ERROR "No functions were found in ${OBJECTS}")
endif()

string(LENGTH ${TABLE} length)
list(FILTER functions EXCLUDE REGEX "3cpu${length}${TABLE}|__clang_call_terminate")
if(functions)
  list(JOIN functions "\n" functions)
  message(FATAL_ERROR "The ${TABLE} table defines functions outside its namespace:\n${functions}")
endif()
