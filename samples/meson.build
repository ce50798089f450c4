cli11 = dependency('CLI11', include_type: 'system')
sample_dependencies = [sluice, cli11, fmt]

im2rec = executable('im2rec', 'im2rec.cpp', dependencies: [sluice, cli11], install: true)

# The networks and the training loop. Nothing here is hot, and CLI11 is slow to optimise.
training_library = static_library('training',
  'models/models.cpp',
  'models/resnet.cpp',
  'training/accuracy.cpp',
  'training/console.cpp',
  'training/feed.cpp',
  'training/fit.cpp',
  'training/flags.cpp',
  'training/inspection.cpp',
  'training/options.cpp',
  'training/schedule.cpp',
  'training/trainer.cpp',
  dependencies: sample_dependencies,
  override_options: ['optimization=1'])
training = declare_dependency(link_with: training_library, include_directories: '.', dependencies: [sluice, fmt])

bundled_data = meson.current_source_dir() / 'data/fashion-mnist'
train_mnist = executable('train_mnist', 'train_mnist.cpp',
  cpp_args: '-DSLUICE_BUNDLED_DATA="@0@"'.format(fs.relative_to(bundled_data, meson.current_build_dir())),
  dependencies: training,
  install: true)
train_cifar10 = executable('train_cifar10', 'train_cifar10.cpp', dependencies: training, install: true)
