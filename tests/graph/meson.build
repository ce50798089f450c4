# The tests of whole networks take them from the samples.
network_tests = []
if have_samples
  network_tests = declare_dependency(sources: 'resnet_test.cpp', dependencies: training)
endif

graph_tests = executable('graph_tests',
  'autograd_test.cpp',
  'budget_test.cpp',
  'graph_test.cpp',
  'nn/layers_test.cpp',
  'load_test.cpp',
  'nn/nn_test.cpp',
  'nn/optimizer_test.cpp',
  'passes_test.cpp',
  'precision_test.cpp',
  'profile_test.cpp',
  'random_networks_test.cpp',
  link_with: reference_operators,
  dependencies: [array_test_support, network_tests, json],
  override_options: one_unit + ['optimization=0'])

graph_environment = {'SLUICE_RESNET20_GOLDEN': meson.current_source_dir() / 'resnet20_golden.txt'}
foreach name, arguments : array_test_runs
  test('graph_' + name, graph_tests, args: arguments, env: graph_environment, timeout: 300)
endforeach
test('graph_one_worker', graph_tests, args: ['--threads', '1', '~[large]'], env: graph_environment, timeout: 300)

meaning_tests = executable('meaning_tests',
  'compile_state_test.cpp',
  'compile_test.cpp',
  'equivalence_test.cpp',
  'program_generator.cpp',
  'nn/safe_training_test.cpp',
  dependencies: array_test_support,
  override_options: one_unit + ['optimization=0'])
foreach name, arguments : array_test_runs
  test('meaning_' + name, meaning_tests, args: arguments, timeout: 300)
endforeach

model_tests = executable('model_tests',
  'nn/adaptive_test.cpp',
  'checking_test.cpp',
  'custom_test.cpp',
  'nn/freeze_test.cpp',
  'nn/init_test.cpp',
  'nn/inspect_test.cpp',
  'nn/metrics_test.cpp',
  'nn/module_test.cpp',
  'nn/muon_test.cpp',
  'nn/schedule_test.cpp',
  'shapes_test.cpp',
  '../support/optimizers.cpp',
  dependencies: array_test_support,
  override_options: one_unit + ['optimization=0'])
foreach name, arguments : array_test_runs
  test('models_' + name, model_tests, args: arguments, timeout: 300)
endforeach

optimizer_tests = executable('optimizer_tests',
  'optim/lbfgs_test.cpp',
  'optim/sparse_test.cpp',
  'optim/stepping_test.cpp',
  '../parallel/jobs.cpp',
  '../support/optimizers.cpp',
  dependencies: array_test_support,
  override_options: one_unit + ['optimization=0'])
foreach name, arguments : array_test_runs
  test('optimizers_' + name, optimizer_tests, args: arguments, timeout: 300)
endforeach

inference_tests = executable('inference_tests',
  'inference/no_data_test.cpp',
  'inference/packed_test.cpp',
  'inference/predictor_test.cpp',
  dependencies: [array_test_support, highway],
  override_options: one_unit + ['optimization=0'])
foreach name, arguments : array_test_runs
  test('inference_' + name, inference_tests, args: arguments, timeout: 300)
endforeach
# Without VNNI, 8-bit sums can saturate.
foreach isa : ['AVX2', 'AVX512_CORE']
  test('inference_' + isa.to_lower(), inference_tests, args: '[kernels]', env: {'ONEDNN_MAX_CPU_ISA': isa}, timeout: 300)
endforeach

# The cases that are left out count a kernel's runs, or note its thread. The checking mode changes both.
test('models_checked', model_tests, args: ['--check', '1', '--threads', '2', '~a custom operator is planned*', '~a tiny*'],
  timeout: 300)

compiler_tests = executable('compiler_tests', 'fusion_test.cpp', 'lanes_test.cpp',
  dependencies: array_test_support,
  override_options: one_unit + ['optimization=0'])
foreach device : ['cpu', 'gpu', 'simulated']
  test('compiler_' + device, compiler_tests, args: ['--threads', '4', '--device', device], timeout: 300)
endforeach

debug_tests = executable('debug_tests',
  'debug/hooks_test.cpp',
  'debug/nan_test.cpp',
  'debug/trace_test.cpp',
  'nn/float64_test.cpp',
  dependencies: [array_test_support, json],
  override_options: one_unit + ['optimization=0'])
foreach name, arguments : array_test_runs
  test('debug_' + name, debug_tests, args: arguments, timeout: 300)
endforeach
test('debug_from_environment', debug_tests, args: '[SLUICE_DETECT_NANS]', env: {'SLUICE_DETECT_NANS': '1'})
foreach device : ['cpu', 'gpu', 'simulated']
  test('torch_layers_' + device, find_program('../torch/layers.py'), args: [debug_tests, '--device', device], timeout: 300)
endforeach

exact_tests = executable('exact_tests', 'exact_test.cpp', dependencies: array_test_support, override_options: ['optimization=0'])
foreach name, arguments : array_test_runs
  test('exact_' + name, exact_tests, args: arguments, env: {'SLUICE_EXACT_ALLOCATIONS': '1'}, timeout: 120)
endforeach

many_workers_tests = executable('many_workers_tests', 'many_workers_test.cpp',
  dependencies: array_test_support,
  override_options: ['optimization=0'])
foreach workers : ['2', '7', '16', '64']
  test(f'kernels_on_@workers@_workers', many_workers_tests, args: ['--threads', workers], timeout: 300)
endforeach

if have_samples
  splits_support = declare_dependency(
    link_with: static_library('splits_support', '../support/splits.cpp',
      dependencies: [training, sluice_internals],
      override_options: ['optimization=1']),
    dependencies: [training, sluice_internals])
  splits_tests = executable('splits_tests', 'splits_test.cpp',
    dependencies: [array_test_support, splits_support],
    override_options: ['optimization=0'])
  foreach workers : ['16', '64']
    test(f'splits_for_@workers@_workers', splits_tests, args: ['--threads', workers], timeout: 300)
  endforeach
endif

test('torch_optimizers', find_program('../torch/optimizers.py'),
  args: executable('torch_optimizers', '../torch/optimizers.cpp',
    dependencies: [sluice, fmt],
    override_options: ['optimization=0']),
  timeout: 300)

exit_probe = executable('exit_probe', 'exit_probe.cpp', dependencies: sluice, override_options: ['optimization=0'])
test('exit_with_static_arrays', exit_probe, args: '200', timeout: 120)
