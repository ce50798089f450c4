# The parts of the MXNet module. The root file links them, which puts the module beside the library.
mxnet_parts = []
units = {
  'read': [
    'attributes.cpp',
    'import.cpp',
    'network.cpp',
    'operator.cpp',
    'operators/activation.cpp',
    'operators/attention.cpp',
    'operators/boxes.cpp',
    'operators/elementwise.cpp',
    'operators/indexing.cpp',
    'operators/losses.cpp',
    'operators/matmul.cpp',
    'operators/normalization.cpp',
    'operators/ordering.cpp',
    'operators/pooling.cpp',
    'operators/recurrent.cpp',
    'operators/regions.cpp',
    'operators/shapes.cpp',
    'operators/slices.cpp',
    'random_weights.cpp',
    'stored_weights.cpp',
    'symbol.cpp',
  ],
  'write': [
    'export/arrays.cpp',
    'export/layers.cpp',
    'export/save.cpp',
    'export/writer.cpp',
  ],
}
foreach name, sources : units
  mxnet_parts += static_library('mxnet_' + name, sources,
    include_directories: visible_headers,
    cpp_args: parser_args,
    dependencies: [fmt, json],
    override_options: one_unit + cold)
endforeach
