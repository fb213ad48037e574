target_sources(einloom_internal PRIVATE
  arithmetic.cpp random.cpp staging.cpp
  candidates.cpp converting.cpp copy.cpp einsum.cpp einsum_bind.cpp einsum_overlap.cpp
  einsum_run.cpp einsum_state.cpp encoding.cpp
  operation_state.cpp operations.cpp plan.cpp runtime.cpp settings.cpp tuner.cpp)

set(has_sleef 0)
if(EINLOOM_USE_SLEEF AND SLEEF_INCLUDE_DIR AND SLEEF_LIBRARY)
  set(has_sleef 1)
endif()
set_property(SOURCE runtime.cpp TARGET_DIRECTORY einloom_internal APPEND PROPERTY
  COMPILE_DEFINITIONS EINLOOM_VERSION="${PROJECT_VERSION}" EINLOOM_HAS_SLEEF=${has_sleef})
