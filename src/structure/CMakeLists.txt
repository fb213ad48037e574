target_sources(einloom_internal PRIVATE
  block_memory.cpp dense_blocks.cpp orbits.cpp pairing.cpp pattern.cpp sparse_network.cpp
  sparse_search.cpp sparse_tensor.cpp symmetry.cpp)
