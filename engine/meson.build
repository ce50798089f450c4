engine_part = static_library('engine',
  'device.cpp',
  'error.cpp',
  include_directories: visible_headers,
  dependencies: [dl, fmt, tbb, threads])
parts += engine_part
