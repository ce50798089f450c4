# For the programs whose tests make arrays. It brings a `main` that chooses the device.
array_test_support = declare_dependency(
  link_whole: static_library('array_test_support',
    '../support/arrays.cpp',
    '../support/main.cpp',
    '../support/networks.cpp',
    '../support/simulated_kernels.cpp',
    '../support/simulated_link.cpp',
    dependencies: test_dependencies,
    override_options: ['optimization=1']),
  link_with: simulated_gpu,
  dependencies: test_dependencies)

# Each program is run in all these ways.
array_test_runs = {
  'cpu': ['--threads', '3'],
  'gpu': ['--device', 'gpu'],
  'simulated_gpu': ['--device', 'simulated', '--threads', '2', '~[large]'],
}

reference_operators = static_library('reference_operators', 'reference.cpp',
  dependencies: sluice_internals,
  override_options: ['optimization=2'])

ops_tests = executable('ops_tests',
  'array_test.cpp',
  'cases.cpp',
  'error_test.cpp',
  'half_test.cpp',
  'random_test.cpp',
  'tuning_test.cpp',
  'special_test.cpp',
  'table_test.cpp',
  link_with: reference_operators,
  dependencies: array_test_support,
  override_options: ['optimization=0'])

ops_environment = {'SLUICE_TUNING_SAMPLE': meson.current_source_dir() / 'tuning_version_1.txt'}
foreach name, arguments : array_test_runs
  test('ops_' + name, ops_tests, args: arguments, env: ops_environment, timeout: 300)
endforeach
test('ops_one_worker', ops_tests, args: ['--threads', '1', '~[table]'], env: ops_environment, timeout: 120)
