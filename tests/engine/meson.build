# For any test program. It links no engine of its own.
simulated_gpu = static_library('simulated_gpu', '../support/simulated_gpu.cpp', '../support/simulated_stream.cpp',
  include_directories: visible_headers,
  dependencies: threads,
  override_options: one_unit)

# These tests leave the rest of the library out, so that a build with a sanitizer is quick.
engine_and_memory = declare_dependency(
  include_directories: visible_headers,
  link_with: [memory_part, engine_part],
  dependencies: [threads, cpp_runtime])

engine_process = executable('engine_process', 'process.cpp', dependencies: engine_and_memory)

engine_tests = executable('engine_tests',
  'bounded_cache_test.cpp',
  'checking_test.cpp',
  'failure_test.cpp',
  'gpu_test.cpp',
  'process_test.cpp',
  'random_programs_test.cpp',
  'scheduling_test.cpp',
  link_with: simulated_gpu,
  link_depends: engine_process, # so that building the tests builds what they run
  dependencies: [engine_and_memory, catch2],
  override_options: one_unit)
test('engine', engine_tests,
  env: {'SLUICE_ENGINE_PROCESS': engine_process.full_path()},
  depends: engine_process,
  timeout: 120)
