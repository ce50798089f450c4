# The tests of whole networks take them from the samples.
if not have_samples
  subdir_done()
endif

mxnet_tests = executable('mxnet_tests',
  'detection_test.cpp',
  'export_test.cpp',
  'import_test.cpp',
  'model_test.cpp',
  'peer_test.cpp',
  link_whole: mxnet_parts,  # for its list of operators
  dependencies: [array_test_support, training, json],
  override_options: one_unit + ['optimization=0'])
foreach name, arguments : array_test_runs
  test('mxnet_' + name, mxnet_tests, args: arguments + '~[peer]', depends: mxnet_module, timeout: 300)
endforeach
test('against_mxnet', find_program('against_mxnet.py'), args: mxnet_tests, depends: mxnet_module, timeout: 300)
