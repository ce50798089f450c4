if not have_samples
  subdir_done()
endif

foreach program : custom_op
  test(program.name(), find_program('custom_op_test.py'), args: program, timeout: 120)
endforeach

samples_tests = executable('samples_tests',
  'api_test.cpp',
  'config_test.cpp',
  'generative_test.cpp',
  'models_test.cpp',
  'output_test.cpp',
  'overwrite_test.cpp',
  'programs_test.cpp',
  'recipe_test.cpp',
  'resume_test.cpp',
  'schedule_test.cpp',
  'skips_test.cpp',
  'support.cpp',
  'text_test.cpp',
  'trainer_test.cpp',
  'zoo_test.cpp',
  dependencies: [test_dependencies, training, json],
  override_options: one_unit + ['optimization=0'])

samples_environment = {
  'SLUICE_API_SAMPLES': meson.project_source_root() / 'samples/api',
  'SLUICE_FASHION_MNIST': bundled_data / 'fashion-mnist',
  'SLUICE_SAMPLES': meson.project_build_root() / 'samples',
  'SLUICE_ZOO_GOLDEN': meson.current_source_dir() / 'zoo_golden.txt',
}
# A program without a sanitizer cannot load a library that has one.
if get_option('b_sanitize') == 'none'
  samples_environment += {'SLUICE_PKG_CONFIG_PATH': meson.global_build_root() / 'meson-uninstalled'}
endif
if mpirun.found()
  samples_environment += {'SLUICE_MPIRUN': mpirun.full_path()} + mpirun_environment
endif
sample_programs = []
foreach name, program : training_programs
  sample_programs += program
endforeach
test('samples', samples_tests, args: '~[mpi]', env: samples_environment, depends: sample_programs + science_module, timeout: 600)
test('samples_processes', samples_tests,
  args: '[mpi]',
  env: samples_environment,
  suite: 'mpi',
  depends: [training_programs['train_cifar10'], get_variable('mpi_module', [])],
  timeout: 600)

test('language_models', find_program('language_models_test.py'),
  args: [
    executable('hidden_states', 'hidden_states.cpp', dependencies: [sluice, simulated_job], override_options: ['optimization=0']),
    tool_programs['generate'],
    training_programs['finetune_lm'],
  ],
  timeout: 900)

if have_onnx
  tools_tests = executable('tools_tests', 'command_test.cpp', 'predict_test.cpp', 'support.cpp', 'tools_test.cpp',
    dependencies: [test_dependencies, training],
    override_options: one_unit + ['optimization=0'])
  test('tools', tools_tests,
    env: samples_environment,
    depends: [installed_programs, convert_link, onnx_module, image_module, mxnet_module],
    timeout: 300)
  test('pretrained', find_program('pretrained_test.py'),
    args: [tool_programs['predict'], tool_programs['convert']],
    depends: onnx_module,
    timeout: 300)
endif
