cli11 = dependency('CLI11', include_type: 'system')
toml = dependency('tomlplusplus', include_type: 'system')

custom_op = [executable('custom_op', 'custom_op.cpp', dependencies: sluice)]
if have_cuda
  # Meson chooses the compiler by the file's name.
  custom_op += executable('custom_op_cuda', fs.copyfile('custom_op.cpp', 'custom_op.cu'),
    cuda_args: nvcc_args,
    dependencies: [sluice, dependency('cuda', modules: ['cudart_static'], include_type: 'system')],
    link_language: 'cpp',
    override_options: ['cuda_std=c++20', 'b_sanitize=none'])
endif

# `io::sample_data` takes one way to the data, installed or not: in the build it leads through a link.
bundled_data = meson.current_source_dir() / 'data'
data_folder = get_option('prefix') / get_option('datadir') / 'sluice'
to_data = fs.relative_to(data_folder / 'data', get_option('prefix') / get_option('bindir'))
install_subdir('data', install_dir: data_folder)
run_command('mkdir', '-p', fs.parent(meson.current_build_dir() / to_data), check: true)
run_command('ln', '-sfnr', bundled_data, meson.current_build_dir() / to_data, check: true)

# Nothing here is hot. CLI11 and toml++ are slow to compile, so one unit holds them, and it is not optimised.
units = {
  'flags': ['train/flags/flags.cpp', 'train/flags/config.cpp'],
  'models': [
    'models/fastnet.cpp',
    'models/inception.cpp',
    'models/mobilenet.cpp',
    'models/models.cpp',
    'models/plain.cpp',
    'models/resnet.cpp',
    'models/resnet_v1.cpp',
    'models/resnext.cpp',
  ],
  'program': [
    'train/outputs.cpp',
    'train/classifier.cpp',
    'train/files.cpp',
    'train/fit.cpp',
    'train/flags/options.cpp',
    'train/images.cpp',
    'train/optimizers.cpp',
    'train/program.cpp',
    'train/console.cpp',
  ],
  'readers': ['train/examples.cpp', 'train/flags/image_flags.cpp', 'train/language.cpp', 'train/text.cpp'],
}
sample_units = {}
foreach name, sources : units
  sample_units += {name: static_library('samples_' + name, sources,
    cpp_args: parser_args + '-DSLUICE_EXPORTS_ONNX=@0@'.format(have_onnx),
    dependencies: [sluice, cli11, fmt, json, toml],
    override_options: one_unit + (name == 'flags' ? ['optimization=0'] : cold))}
endforeach
# ./run builds train_mnist first, so it waits for none of the other programs' readers.
classifying = declare_dependency(
  link_with: shared_library('sluice_programs',  # or each program would hold a copy of CLI11
    link_whole: [sample_units['program'], sample_units['models'], sample_units['flags']],
    dependencies: sluice,
    kwargs: installed_library),
  include_directories: '.',
  dependencies: [sluice, fmt])
training = declare_dependency(link_with: sample_units['readers'], dependencies: classifying)

installed_programs = []
training_programs = {}
foreach name : ['finetune_lm', 'train_cifar10', 'train_gan', 'train_gpt', 'train_imagenet', 'train_lstm', 'train_mnist']
  training_programs += {name: executable(name, name + '.cpp',
    dependencies: [name == 'train_mnist' ? classifying : training, json],
    override_options: cold,
    kwargs: installed_program)}
  installed_programs += training_programs[name]
endforeach

# A program links only the units that it uses, so those that need no model are spared the zoo.
tool_libraries = []
foreach name, sources : {
  'models': ['tools/array_inputs.cpp', 'tools/metadata.cpp', 'tools/source.cpp', 'tools/table_flags.cpp'],
  'main': ['tools/image_list.cpp', 'tools/tool.cpp'],
}
  tool_libraries += static_library('tools_' + name, sources, dependencies: training, override_options: one_unit + cold)
endforeach

# ImageMagick has a program called convert, so ours has that name only as a link in the build folder.
tool_programs = {}
foreach name : ['convert', 'finetune', 'generate', 'im2rec', 'inspect', 'predict']
  tool_programs += {name: executable(name == 'convert' ? 'sluice-convert' : name, name + '.cpp',
    dependencies: [training, json],
    link_with: tool_libraries,
    override_options: cold,
    kwargs: installed_program)}
  installed_programs += tool_programs[name]
endforeach
im2rec = tool_programs['im2rec']
convert_link = custom_target(input: tool_programs['convert'],
  output: 'convert',
  command: ['ln', '-sf', '@PLAINNAME@', '@OUTPUT@'],
  build_by_default: true)

sluice_command = executable('sluice', 'sluice.cpp',
  dependencies: [public_headers, cpp_runtime],
  override_options: cold,
  kwargs: installed_program)
installed_programs += sluice_command

subdir('examples')
