# The parts of the ONNX module. The root file links them, which puts the module beside the library.
libonnx = dependency('ONNX', method: 'cmake', modules: ['ONNX::onnx'], include_type: 'system', required: get_option('onnx'))
protobuf = dependency('protobuf', include_type: 'system', required: get_option('onnx').disable_auto_if(not libonnx.found()))
have_onnx = libonnx.found() and protobuf.found()
summary('ONNX', have_onnx, bool_yn: true)
if not have_onnx
  subdir_done()
endif

# Only these see Protobuf, to whose messages ThreadSanitizer would give another layout than its library has.
onnx_parts = [static_library('onnx_codec', 'codec/codec.cpp', 'codec/damage.cpp', 'codec/functions.cpp',
  include_directories: visible_headers,
  cpp_args: parser_args + '-fno-sanitize=thread',
  dependencies: [fmt, libonnx, protobuf],
  gnu_symbol_visibility: 'hidden',
  override_options: one_unit + cold)]

units = {
  'read': [
    'conventions.cpp',
    'document.cpp',
    'read/arithmetic.cpp',
    'read/arrangement.cpp',
    'read/attention.cpp',
    'read/contrib.cpp',
    'read/control_flow.cpp',
    'read/fourier.cpp',
    'read/host_nodes.cpp',
    'read/indexing.cpp',
    'read/initializers.cpp',
    'read/integers.cpp',
    'read/layers.cpp',
    'read/load.cpp',
    'read/operators.cpp',
    'read/patterns.cpp',
    'read/quantization.cpp',
    'read/recurrent.cpp',
    'read/regions.cpp',
    'read/resize.cpp',
    'read/roles.cpp',
    'read/running.cpp',
    'read/selection.cpp',
    'read/tensors.cpp',
    'read/validate.cpp',
    'read/windows.cpp',
  ],
  'write': [
    'write/arithmetic.cpp',
    'write/arrangement.cpp',
    'write/layers.cpp',
    'write/save.cpp',
    'write/writer.cpp',
  ],
}
foreach name, sources : units
  onnx_parts += static_library('onnx_' + name, sources,
    include_directories: visible_headers,
    cpp_args: parser_args,
    dependencies: [fmt, json],
    override_options: one_unit + cold)
endforeach
