if not get_option('samples')
  subdir_done()
endif

samples_tests = executable('samples_tests',
  'api_test.cpp',
  'models_test.cpp',
  'programs_test.cpp',
  'schedule_test.cpp',
  'support.cpp',
  'trainer_test.cpp',
  dependencies: [test_dependencies, training],
  override_options: ['optimization=0'])

samples_environment = {
  'SLUICE_API_SAMPLES': meson.project_source_root() / 'samples/api',
  'SLUICE_FASHION_MNIST': bundled_data,
  'SLUICE_TRAIN_CIFAR10': train_cifar10.full_path(),
  'SLUICE_TRAIN_MNIST': train_mnist.full_path(),
}
# A program without a sanitizer cannot load a library that has one.
if get_option('b_sanitize') == 'none'
  samples_environment += {'SLUICE_PKG_CONFIG_PATH': meson.global_build_root() / 'meson-uninstalled'}
endif
if mpirun.found()
  samples_environment += {'SLUICE_MPIRUN': mpirun.full_path()} + mpirun_environment
endif
test('samples', samples_tests, env: samples_environment, depends: [train_cifar10, train_mnist], timeout: 600)
