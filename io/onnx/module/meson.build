# The parts of the ONNX module. The root file links them, which puts the module beside the library.
libonnx = dependency('ONNX', method: 'cmake', modules: ['ONNX::onnx'], include_type: 'system', required: get_option('onnx'))
protobuf = dependency('protobuf', include_type: 'system', required: get_option('onnx').disable_auto_if(not libonnx.found()))
have_onnx = libonnx.found() and protobuf.found()
summary('ONNX', have_onnx, bool_yn: true)

onnx_module_sources = files('codec.cpp', 'damage.cpp', 'functions.cpp')
