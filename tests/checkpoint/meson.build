checkpoint_tests = executable('checkpoint_tests',
  'checkpointer_test.cpp',
  'weights_test.cpp',
  '../parallel/jobs.cpp',
  dependencies: array_test_support,
  override_options: one_unit + ['optimization=0'])

checkpoint_environment = {'SLUICE_CHECKPOINT_1': meson.current_source_dir() / 'version_1.safetensors'}
foreach name, arguments : array_test_runs
  test('checkpoint_' + name, checkpoint_tests, args: arguments, env: checkpoint_environment, timeout: 120)
endforeach
if mpirun.found()
  test('checkpoint_2_processes', mpirun,
    args: ['-n', '2', checkpoint_tests, '--threads', '2', '[ranks]'],
    env: {'SLUICE_TEST_PROCESSES': '2'} + mpirun_environment,
    suite: 'mpi',
    depends: mpi_module,
    is_parallel: false,
    timeout: 300)
endif
