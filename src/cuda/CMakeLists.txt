target_sources(einloom_internal PRIVATE absent.cpp)
