overlap_test = []
if have_samples
  overlap_test = declare_dependency(sources: 'overlap_test.cpp', dependencies: training)
endif

parallel_tests = executable('parallel_tests',
  'buckets_test.cpp',
  'collectives_test.cpp',
  'data_parallel_test.cpp',
  'half_test.cpp',
  'jobs.cpp',
  'kvstore_test.cpp',
  'launch_test.cpp',
  'learning_test.cpp',
  'lining_up_test.cpp',
  'many_ranks_test.cpp',
  'model_parallel_test.cpp',
  'order_check_test.cpp',
  'sharding_test.cpp',
  dependencies: [array_test_support, overlap_test],
  override_options: one_unit + ['optimization=0'])

foreach name, arguments : array_test_runs
  test('parallel_' + name, parallel_tests, args: arguments, timeout: 300)
endforeach
test('parallel_one_worker', parallel_tests, args: ['--threads', '1'], timeout: 300)
test('parallel_serial', parallel_tests, args: ['--serial', '~*four reductions*'], timeout: 300)
test('parallel_exact', parallel_tests, args: 'ranks match one rank*', env: {'SLUICE_EXACT_ALLOCATIONS': '1'}, timeout: 120)

if not mpirun.found()
  subdir_done()
endif

# Every process runs the tests that launch jobs, in one order.
foreach name, run : {
  '2_processes': [2, ['--threads', '2', '[ranks]'], {}],
  '4_processes': [4, ['--threads', '2', '[ranks]'], {}],
  '32_processes': [32, ['[many]'], {}],
  '2_processes_simulated_gpu': [2, ['--device', 'simulated', '--threads', '2', '[ranks]'], {}],
  '2_processes_without_nccl': [2, ['--device', 'simulated', '--threads', '2', '[ranks]'], {'SLUICE_TEST_NO_LINKS': '1'}],
  '32_processes_simulated_gpu': [32, ['--device', 'simulated', '[many]'], {}],
}
  test('parallel_' + name, mpirun,
    args: ['-n', run[0].to_string(), parallel_tests, run[1]],
    env: {'SLUICE_TEST_PROCESSES': run[0].to_string()} + run[2] + mpirun_environment,
    suite: 'mpi',
    depends: mpi_module,
    is_parallel: false,
    timeout: 600)
endforeach

# NCCL refuses two ranks on one GPU, unless they seem to be on two hosts.
test('parallel_nccl', mpirun,
  args: ['-n', '1', 'env', 'NCCL_HOSTID=first', parallel_tests, '--device', 'gpu', '[ranks]', ':',
         '-n', '1', 'env', 'NCCL_HOSTID=second', parallel_tests, '--device', 'gpu', '[ranks]'],
  env: mpirun_environment + {
    'SLUICE_TEST_PROCESSES': '2',
    'NCCL_NET': 'Socket',
    'NCCL_SOCKET_IFNAME': 'lo',
    'NCCL_P2P_DISABLE': '1',
    'NCCL_SHM_DISABLE': '1',
    'NCCL_IB_DISABLE': '1',
    'NCCL_RAS_ENABLE': '0',
  },
  depends: mpi_module,
  is_parallel: false,
  timeout: 600)

troubled_job = executable('troubled_job', 'troubled_job.cpp', dependencies: simulated_job, override_options: ['optimization=0'])
test('parallel_trouble',
  executable('processes_test', 'processes_test.cpp', '../samples/support.cpp',
    dependencies: test_dependencies,
    override_options: one_unit + ['optimization=0']),
  env: {'SLUICE_MPIRUN': mpirun.full_path(), 'SLUICE_TROUBLED_JOB': troubled_job.full_path()} + mpirun_environment,
  suite: 'mpi',
  depends: [mpi_module, troubled_job],
  timeout: 600)
