memory_tests = executable('memory_tests',
  'planner_test.cpp',
  'pool_test.cpp',
  link_with: simulated_gpu,
  dependencies: [engine_and_memory, catch2],
  override_options: one_unit)
test('memory', memory_tests, timeout: 120)
