io_tests = executable('io_tests',
  'arrays_test.cpp',
  'augment_test.cpp',
  'chat_template_test.cpp',
  'csv_test.cpp',
  'dataset_test.cpp',
  'folder_test.cpp',
  'im2rec_test.cpp',
  'image_test.cpp',
  'loader_test.cpp',
  'recordio_test.cpp',
  'serving_test.cpp',
  'sources_test.cpp',
  'tokenizer_test.cpp',
  'transform_test.cpp',
  dependencies: [test_dependencies, jpeg, json, zlib],
  override_options: one_unit + ['optimization=0'])

io_environment = {'SLUICE_FASHION_MNIST': meson.project_source_root() / 'samples/data/fashion-mnist'}
io_programs = [image_module]
if have_samples
  io_environment += {'SLUICE_IM2REC': im2rec.full_path()}
  io_programs += im2rec
endif
test('io', io_tests, env: io_environment, depends: io_programs, timeout: 120)

io_peer = executable('io_peer', 'peer.cpp', dependencies: sluice, override_options: ['optimization=0'])
foreach peer : ['numpy', 'pillow', 'mxnet', 'torch']
  test('files_of_' + peer, find_program('peers.py'), args: [peer, io_peer], depends: image_module, timeout: 120)
endforeach
foreach name : ['chat_template', 'tokenizer']
  test(name + '_of_transformers', find_program(name + '_peer.py'),
    args: executable(name + '_peer', name + '_peer.cpp', dependencies: [sluice, fmt, json], override_options: ['optimization=0']),
    timeout: 300)
endforeach
