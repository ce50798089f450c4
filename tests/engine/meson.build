# For any test program. It links no engine of its own.
simulated_gpu = static_library('simulated_gpu', '../support/simulated_gpu.cpp',
  include_directories: visible_headers,
  dependencies: threads)
