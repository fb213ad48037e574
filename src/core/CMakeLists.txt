target_sources(einloom_internal PRIVATE
  dtypes.cpp layout.cpp limits.cpp message.cpp names.cpp shape.cpp)
