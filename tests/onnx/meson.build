if not have_onnx or not have_samples
  subdir_done()
endif

onnx_tests = executable('onnx_tests',
  'files_test.cpp',
  'networks_test.cpp',
  'operators_test.cpp',
  'support.cpp',
  link_with: [operator_table, reference_operators],
  dependencies: [array_test_support, training],
  override_options: one_unit + ['optimization=0'])

onnx_environment = {'SLUICE_ONNX_SAMPLE': meson.current_source_dir() / 'version_1.onnx'}
foreach name, arguments : array_test_runs
  test('onnx_' + name, onnx_tests, args: arguments, env: onnx_environment, depends: onnx_module + science_module, timeout: 300)
endforeach
foreach peer : ['conformance', 'edges', 'hub', 'runtime']
  test('onnx_' + peer, find_program(peer + '_test.py'), args: onnx_tests, depends: onnx_module + science_module, timeout: 300)
endforeach
foreach exporter : ['dynamo', 'torchscript']
  test('onnx_' + exporter, find_program('torch_test.py'), args: [onnx_tests, exporter], depends: onnx_module + science_module, timeout: 300)
endforeach
