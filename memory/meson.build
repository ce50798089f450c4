memory_part = static_library('memory',
  'exact.cpp',
  'heap.cpp',
  'occupancy.cpp',
  'planner.cpp',
  'pool.cpp',
  'pools.cpp',
  'precedence.cpp',
  include_directories: visible_headers,
  dependencies: fmt,
  override_options: one_unit)
parts += memory_part
