# Each of these is compiled once per table: see table.hpp.
set(kernel_sources
  contraction.cpp
  binary.cpp
  channels.cpp
  convert.cpp
  fold.cpp
  grouped_move.cpp
  grouped_multiply.cpp
  interleaved_move.cpp
  interleaved_multiply.cpp
  moves.cpp
  matrix_split.cpp
  matrix_unit.cpp
  gemm.cpp
  pack.cpp
  panel_multiply.cpp
  panel_pack.cpp
  gemv.cpp
  strips.cpp
  outer.cpp
  table.cpp
  transpose.cpp
  unary.cpp
)

set(EINLOOM_KERNEL_TABLES all CACHE STRING
  "The CPU kernel tables to build: all, or a list from portable, avx2, avx512 and emulated")

set(possible_tables portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  list(APPEND possible_tables avx2 avx512)
endif()
if(EINLOOM_BUILD_TESTS)
  list(APPEND possible_tables emulated)
endif()
set(tables ${EINLOOM_KERNEL_TABLES})
if(tables STREQUAL "all")
  set(tables ${possible_tables})
endif()

# Kernels are optimised in every build type: unoptimised, they are too slow even to debug with.
set(portable_bytes 16)
set(portable_options -O2)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Except on x86, GCC moves a step's loads up before it allocates registers, and then spills sums.
  list(APPEND portable_options -fno-schedule-insns)
endif()
set(avx2_bytes 32)
set(avx2_options -O2 -mavx2 -mfma -mf16c)
set(avx512_bytes 64)
set(avx512_options ${avx2_options} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
# The AVX-512 kernels in plain code, so that tests can run them on any processor.
set(emulated_bytes 64)
set(emulated_options -O0 -DEINLOOM_EMULATED=1)

# With UBSan's checks in them, the unrolled loops take many minutes to optimise.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=[a-z,]*undefined")
  foreach(table IN LISTS tables)
    list(APPEND ${table}_options -O0)
  endforeach()
endif()

# Emulated matrix units are plain loops, which unoptimised would take most of the tests' time.
set_source_files_properties(matrix_split.cpp matrix_unit.cpp PROPERTIES
  COMPILE_OPTIONS "$<$<STREQUAL:$<TARGET_PROPERTY:NAME>,einloom_kernels_emulated>:-O2>")

# GCC would spill pointers to vector registers, and fetching one back waits behind the arithmetic.
# Other kernels have longer sums to hide that in, and some are slower with spills to the stack.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(is_avx "$<IN_LIST:$<TARGET_PROPERTY:NAME>,einloom_kernels_avx2$<SEMICOLON>einloom_kernels_avx512>")
  set_source_files_properties(interleaved_move.cpp interleaved_multiply.cpp PROPERTIES
    COMPILE_OPTIONS "$<${is_avx}:-mtune-ctrl=^inter_unit_moves_from_vec>")
endif()

# Lets the compiler turn the branches of a saturating conversion into vector selects.
set_source_files_properties(convert.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

find_path(SLEEF_INCLUDE_DIR sleef.h)
find_library(SLEEF_LIBRARY sleef)
option(EINLOOM_USE_SLEEF "Vectorise the transcendental operators with SLEEF, if it is found" ON)
if(EINLOOM_USE_SLEEF AND SLEEF_INCLUDE_DIR AND SLEEF_LIBRARY)
  target_link_libraries(einloom_internal PUBLIC ${SLEEF_LIBRARY})
  set_source_files_properties(unary.cpp PROPERTIES
    COMPILE_DEFINITIONS EINLOOM_HAS_SLEEF=1 COMPILE_OPTIONS "-idirafter;${SLEEF_INCLUDE_DIR}")
elseif(EINLOOM_USE_SLEEF)
  message(WARNING "SLEEF was not found (Debian: libsleef-dev). Logarithms and trigonometric "
                  "operators will use libm, one element at a time.")
endif()

foreach(table IN LISTS tables)
  if(NOT table IN_LIST possible_tables)
    message(FATAL_ERROR "EINLOOM_KERNEL_TABLES: '${table}' is not one of: ${possible_tables}")
  endif()
  set(target einloom_kernels_${table})
  add_library(${target} OBJECT ${kernel_sources})
  einloom_apply_settings(${target})
  if(NOT table STREQUAL "emulated")
    einloom_limit_frames(${target})
  endif()
  target_include_directories(${target} PRIVATE
    $<TARGET_PROPERTY:einloom_internal,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_definitions(${target} PRIVATE
    EINLOOM_TABLE=${table} EINLOOM_VECTOR_BYTES=${${table}_bytes})
  # Only a written fma() fuses, so that a vector's lanes and a row's tail round alike.
  target_compile_options(${target} PRIVATE
    ${${table}_options} -ffp-contract=off -fno-math-errno -Wno-psabi)
  # A short loop that straddles two lines of code is a tenth slower. That is not left to the linker.
  target_compile_options(${target} PRIVATE -falign-functions=64 -falign-loops=32)
  target_sources(einloom_internal PRIVATE $<TARGET_OBJECTS:${target}>)
  add_dependencies(einloom_internal ${target})

  string(TOUPPER ${table} upper)
  set_property(SOURCE ../runtime/machine.cpp TARGET_DIRECTORY einloom_internal
    APPEND PROPERTY COMPILE_DEFINITIONS EINLOOM_HAS_${upper}=1)
  set_property(GLOBAL APPEND PROPERTY EINLOOM_BUILT_TABLES ${table})
endforeach()
