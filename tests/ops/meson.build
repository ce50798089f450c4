# For programs that run every operator, and collectives, on simulated GPUs.
simulated_job = declare_dependency(
  link_with: static_library('simulated_job', '../support/simulated_kernels.cpp', '../support/simulated_link.cpp',
    link_with: simulated_gpu,
    dependencies: sluice_internals,
    override_options: one_unit + ['optimization=1']),
  dependencies: sluice_internals)

# For the programs whose tests make arrays. It brings a `main` that chooses the device.
array_test_support = declare_dependency(
  link_whole: static_library('array_test_support',
    '../support/arrays.cpp',
    '../support/main.cpp',
    '../support/networks.cpp',
    dependencies: test_dependencies,
    override_options: one_unit + ['optimization=1']),
  dependencies: [test_dependencies, simulated_job])

# Each program is run in all these ways.
array_test_runs = {
  'cpu': ['--threads', '3'],
  'gpu': ['--device', 'gpu'],
  'simulated_gpu': ['--device', 'simulated', '--threads', '2', '~[large]'],
}

reference_operators = static_library('reference_operators',
  'reference/arithmetic.cpp',
  'reference/arrangement.cpp',
  'reference/detection.cpp',
  'reference/layers.cpp',
  'reference/windows.cpp',
  dependencies: sluice_internals,
  override_options: one_unit + ['optimization=2'])

operator_table = static_library('operator_table',
  'cases/arithmetic.cpp',
  'cases/arrangement.cpp',
  'cases/layers.cpp',
  'long_lines_test.cpp',
  'table_test.cpp',
  link_with: reference_operators,
  dependencies: test_dependencies,
  override_options: one_unit + ['optimization=0'])
test('ops_have_rows', find_program('rows_test.py'))

ops_tests = executable('ops_tests',
  'array_test.cpp',
  'dlpack_test.cpp',
  'error_test.cpp',
  'half_test.cpp',
  'random_test.cpp',
  'tuning_test.cpp',
  'special_test.cpp',
  'types_test.cpp',
  link_whole: operator_table,
  dependencies: [array_test_support, dlpack],
  override_options: one_unit + ['optimization=0'])

# The simulated grid runs these too.
edge_cases = static_library('edge_cases', 'domain_test.cpp', 'extremes_test.cpp', 'masking_test.cpp', 'structured_test.cpp',
  dependencies: test_dependencies,
  override_options: one_unit + ['optimization=0'])
edge_tests = executable('edge_tests', link_whole: edge_cases, dependencies: array_test_support)

# And these.
view_cases = static_library('view_cases', 'numpy_indexing_test.cpp', 'views_test.cpp',
  dependencies: [test_dependencies, json],
  override_options: one_unit + ['optimization=0'])
view_tests = executable('view_tests', link_whole: view_cases, dependencies: array_test_support)
numpy_indexing = find_program('numpy_indexing_test.py')
test('numpy_indexing_cpu', numpy_indexing, args: ['4000', view_tests, '--threads', '3'], timeout: 300)
test('numpy_indexing_simulated_gpu', numpy_indexing, args: ['2000', view_tests, '--device', 'simulated'], timeout: 300)

ops_environment = {'SLUICE_TUNING_SAMPLE': meson.current_source_dir() / 'tuning_version_1.txt'}
foreach name, arguments : array_test_runs
  test('ops_' + name, ops_tests, args: arguments, env: ops_environment, timeout: 300)
  test('ops_views_' + name, view_tests, args: arguments, timeout: 120)
  test('ops_edges_' + name, edge_tests, args: arguments, timeout: 120)
endforeach
test('ops_one_worker', ops_tests, args: ['--threads', '1', '~[table]'], env: ops_environment, timeout: 120)

blocked_tests = executable('blocked_tests', 'blocked_test.cpp', dependencies: array_test_support, override_options: ['optimization=1'])
foreach isa : ['ALL', 'AVX512_CORE_BF16', 'AVX512_CORE', 'AVX2']
  test('ops_blocked_' + isa.to_lower(), blocked_tests, args: ['--threads', '3'], env: {'ONEDNN_MAX_CPU_ISA': isa}, timeout: 300)
endforeach

# The simulated grid runs these too.
linalg_cases = static_library('linalg_cases', 'science/linalg_test.cpp', 'science/support.cpp',
  dependencies: test_dependencies,
  override_options: one_unit + 'optimization=0')
science_tests = executable('science_tests', 'science/fft_test.cpp', 'science/threads_test.cpp',
  link_whole: linalg_cases,
  dependencies: array_test_support,
  override_options: one_unit + 'optimization=0')
foreach name, arguments : array_test_runs + {'loading': ['--threads', '1', '[loading]']}
  test('ops_science_' + name, science_tests, args: arguments, depends: science_module, timeout: 120)
endforeach

operators_by_name = static_library('operators_by_name', '../torch/operator_table.cpp', '../torch/science_table.cpp',
  dependencies: [sluice_internals, json],
  override_options: one_unit + 'optimization=1')
torch_operators = executable('torch_operators', '../torch/operators.cpp',
  link_with: operators_by_name,
  dependencies: [sluice_internals, json],
  override_options: ['optimization=0'])
test('torch_operators', find_program('../torch/operators.py'), args: torch_operators, timeout: 300)
test('torch_science', find_program('../torch/science.py'), args: [torch_operators, '16'], depends: science_module, timeout: 300)
