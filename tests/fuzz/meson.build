if not have_samples
  subdir_done()
endif

fuzz_targets = static_library('fuzz_targets', 'targets.cpp', '../../samples/tools/image_list.cpp',
  include_directories: private_headers,
  cpp_args: parser_args,
  dependencies: training,
  override_options: one_unit + ['optimization=0'])

test('parsers',
  executable('mutation_test', 'mutation_test.cpp',
    link_with: fuzz_targets,
    dependencies: [test_dependencies, training],
    cpp_args: have_onnx ? [] : '-DSLUICE_WITHOUT_ONNX',
    override_options: ['optimization=0']),
  depends: onnx_module + image_module + mxnet_module,
  timeout: 300)

# Only `./run fuzz` builds this, with clang. Other builds know it so that it is linted.
fuzzer = executable('fuzzer', 'fuzzer.cpp',
  include_directories: private_headers,
  build_by_default: false,
  link_args: '-fsanitize=fuzzer',
  link_with: fuzz_targets,
  dependencies: training)
alias_target('fuzzing', fuzzer, image_module, mxnet_module, onnx_module)
