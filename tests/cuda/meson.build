# These tests need no GPU. Where NVIDIA's libraries are missing too, the cases that load them are skipped.
#
# - cuda_programs: each of Sluice's own kernels matches plain loops on the simulated grid, stays inside its
#   buffers, and gives the same bits in place, in either order of the threads, and with real shuffles and
#   barriers on fibers.
# - cuda_generated, cuda_nvrtc: the source for fused operators gives the CPU's results, and NVRTC compiles it.
# - cuda_table: the table of operators, but for its large images, passes through those kernels.
# - cuda_steps: whole training steps, on simulated streams that keep CUDA's rules of capture, match the CPU in
#   each type. Replay, the branch and a budget change no bit. Plain loops stand in for cuDNN and cuBLASLt.
# - cuda_transformer, cuda_gpt2: attention, the norms and the loss match float64, and a step of GPT-2 keeps to
#   its launches and its arena.
# - cuda_plans, cuda_attention_plans: cuDNN plans ResNet-110's convolutions and awkward ones, and compiles
#   attention, for a description of an H100. A timed choice is remembered and keeps to its workspace limit.
# - cuda_trials: a fault that is planted in each fast path is found. In the other tests, a failed trial is a
#   failure.
# - cuda_machine_code: the disassembly has 16-byte loads and no spills. It needs cuobjdump, which ./run lint
#   installs.
# - cuda_module: the module loads with no driver, has a kernel for every operator, and says why it cannot
#   start.

# The kernels' own sources, compiled to launch on the simulated grid. This needs no CUDA.
simulated_kernels = static_library('simulated_kernels', cuda_program_kernels,
  'attention_stand_in.cpp', 'cub_stand_in.cpp', 'cusolver_stand_in.cpp', 'layer_stand_in.cpp', 'stand_ins.cpp',
  cpp_args: ['-include', 'tests/cuda/simulated_grid.h'],
  dependencies: sluice_internals,
  override_options: one_unit + ['optimization=2'])
test('cuda_programs', executable('cuda_programs_test',
  'batch_norm_test.cpp',
  'block_test.cpp',
  'fold_test.cpp',
  'map_test.cpp',
  'matmul_test.cpp',
  'order_keys_test.cpp',
  'simulate.cpp',
  have_cuda ? [] : 'without_cuda_test.cpp',
  link_whole: simulated_kernels,
  link_with: simulated_gpu,
  dependencies: test_dependencies,
  override_options: one_unit), suite: 'cuda', timeout: 300)
test('cuda_steps', executable('cuda_steps_test', 'step_test.cpp', '../support/arrays.cpp', '../support/networks.cpp',
  link_whole: simulated_kernels,
  link_with: simulated_gpu,
  dependencies: test_dependencies,
  override_options: one_unit + ['optimization=0']), suite: 'cuda', timeout: 300)
test('cuda_models', executable('cuda_models_test',
  'custom_test.cpp',
  'operators/detection_test.cpp',
  'operators/linalg_test.cpp',
  'operators/scatter_test.cpp',
  'simulate.cpp',
  'update_test.cpp',
  '../support/arrays.cpp',
  '../support/optimizers.cpp',
  link_whole: simulated_kernels,
  link_with: simulated_gpu,
  dependencies: test_dependencies,
  override_options: one_unit + ['optimization=0']), suite: 'cuda', timeout: 300)
test('cuda_trials', executable('cuda_trials_test', 'trial_test.cpp', '../support/arrays.cpp',
  link_whole: simulated_kernels,
  link_with: simulated_gpu,
  dependencies: test_dependencies,
  override_options: one_unit + ['optimization=0']), suite: 'cuda', timeout: 300)
foreach name : ['transformer', 'gpt2']
  test('cuda_' + name, executable('cuda_@0@_test'.format(name), name + '_test.cpp', '../support/arrays.cpp',
    link_whole: simulated_kernels,
    link_with: simulated_gpu,
    dependencies: test_dependencies,
    override_options: ['optimization=0']), suite: 'cuda', timeout: 300)
endforeach
host_compiler = meson.get_compiler('cpp').cmd_array() + '-std=c++20'
foreach folder : ['.', 'engine/include', 'memory/include', 'ops/include']
  host_compiler += '\'-I@0@\''.format(meson.project_source_root() / folder)
endforeach
generated_test = {
  'sources': ['generated_test.cpp', '../support/arrays.cpp'],
  'link_whole': simulated_kernels,
  'override_options': ['optimization=0'],
}
test('cuda_generated', executable('cuda_generated_test', kwargs: generated_test,
  cpp_args: '-DSLUICE_HOST_COMPILER="@0@"'.format(' '.join(host_compiler)),
  link_with: simulated_gpu,
  dependencies: [test_dependencies, dl]), suite: 'cuda', timeout: 600)
cuda_table_test = executable('cuda_table_test', 'table_on_grid.cpp', '../support/arrays.cpp',
  link_whole: [simulated_kernels, operator_table, edge_cases, linalg_cases, view_cases],
  link_with: simulated_gpu,
  dependencies: test_dependencies,
  override_options: one_unit + ['optimization=0'])
test('cuda_table', cuda_table_test, depends: science_module, suite: 'cuda', timeout: 600)
test('cuda_numpy_indexing', numpy_indexing, args: ['2000', cuda_table_test], suite: 'cuda', timeout: 600)

if have_cuda
  with_nvidia_libraries = executable('with_nvidia_libraries', 'with_nvidia_libraries.cpp',
    dependencies: [cpp_runtime, dl])
  cuda_plans_test = executable('cuda_plans_test', 'plans_test.cpp',
    link_with: cudnn_planning,
    build_rpath: cuda_rpath,
    dependencies: [test_dependencies, cuda_libraries])
  test('cuda_plans', with_nvidia_libraries, args: [cuda_module, cuda_plans_test], suite: 'cuda', timeout: 300)
  if have_front_end
    # cuDNN compiles attention only if it can load a driver. The test loads one that runs nothing.
    driver_names = ['-Wl,-soname,libcuda.so.1']
    foreach name : ['GetErrorName', 'CtxGetCurrent', 'CtxGetLimit', 'CtxPopCurrent', 'CtxPushCurrent', 'StreamGetCtx',
                    'DriverGetVersion', 'LinkCreate', 'LinkAddData', 'LinkComplete', 'LinkDestroy', 'LaunchKernel',
                    'LaunchCooperativeKernel', 'LaunchKernelEx', 'DeviceGet', 'LibraryLoadFromFile',
                    'GetExportTable', 'KernelSetAttribute', 'KernelGetAttribute', 'OccupancyMaxPotentialClusterSize']
      driver_names += '-Wl,--defsym,cu@0@=refuse'.format(name)
    endforeach
    idle_driver = shared_module('idle_driver', '../support/idle_driver.cpp', link_args: driver_names,
      dependencies: cuda_toolkit.partial_dependency(compile_args: true, includes: true))
    test('cuda_attention_plans', with_nvidia_libraries, suite: 'cuda', timeout: 300, depends: idle_driver, args: [cuda_module,
      executable('cuda_attention_plans_test', 'attention_plans_test.cpp',
        cpp_args: '-DSLUICE_IDLE_DRIVER="tests/cuda/libidle_driver.so"',
        link_with: [attention_planning, simulated_kernels, simulated_gpu],
        build_rpath: cuda_rpath,
        dependencies: [test_dependencies, cuda_libraries, dl],
        override_options: ['optimization=0'])])
  endif
  cuda_nvrtc_test = executable('cuda_nvrtc_test', kwargs: generated_test,
    cpp_args: '-DSLUICE_TEST_NVRTC',
    link_with: [simulated_gpu, cuda_compiler],
    build_rpath: cuda_rpath,
    dependencies: [test_dependencies, cuda_libraries])
  test('cuda_nvrtc', with_nvidia_libraries, args: [cuda_module, cuda_nvrtc_test], suite: 'cuda', timeout: 600)
  test('cuda_machine_code', find_program('machine_code_test.py'), args: [cuda_programs, architectures[-1]],
    suite: 'cuda', timeout: 300)
  # Position-independent, so that the address of a function of the library lies in the library.
  test('cuda_module', executable('cuda_module_test', 'module_test.cpp',
    pie: true,
    dependencies: [test_dependencies, dl]), suite: 'cuda', depends: cuda_module)
endif
