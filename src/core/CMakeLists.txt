target_sources(einloom_internal PRIVATE layout.cpp limits.cpp message.cpp names.cpp shape.cpp views.cpp)
