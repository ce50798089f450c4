onednn_runtime = cpp.get_define('DNNL_CPU_RUNTIME', prefix: '#include <oneapi/dnnl/dnnl_config.h>', dependencies: onednn)
onednn_threadpool = cpp.get_define('DNNL_RUNTIME_THREADPOOL',
  prefix: '#include <oneapi/dnnl/dnnl_config.h>', dependencies: onednn)
if onednn_runtime != onednn_threadpool
  warning('This oneDNN brings its own threads, which ignore the engine\'s count. Prefer ONEDNN_CPU_RUNTIME=THREADPOOL.')
endif

# Our vector code is built for the baseline, AVX2 and AVX-512. More targets would only slow the
# build, and the loops keep vectors in structs, which rules out those of unknown length.
vector_args = [
  '-fopenmp-simd',
  '-DHWY_DISABLED_TARGETS=(~(HWY_SCALAR|HWY_EMU128|HWY_SSE2|HWY_NEON_WITHOUT_AES|HWY_AVX2|HWY_AVX3))',
]

# Highway compiles these once for each instruction set.
vector_units = {
  'branching': [
    'attention/score_loops_cpu.cpp',
    'elementwise/domain_cpu.cpp',
    'expression/tile_loops_cpu.cpp',
    'normalization/row_loops_cpu.cpp',
    'random/random_cpu.cpp',
    'recurrent/cells_cpu.cpp',
  ],
  'matmul': [
    'convolution/depthwise_cpu.cpp',
    'convolution/winograd_direct_cpu.cpp',
    'convolution/winograd_loops_cpu.cpp',
    'matmul/blocked_loops_cpu.cpp',
    'matmul/gemm_cpu.cpp',
    'quantization/int8_weights_cpu.cpp',
    'quantization/integer_matmul_cpu.cpp',
    'quantization/quantization_cpu.cpp',
  ],
  'streaming': [
    'cpu/strided_copy.cpp',
    'movement/loops_cpu.cpp',
    'normalization/loops_cpu.cpp',
    'ordering/ranks_cpu.cpp',
    'pooling/inference_cpu.cpp',
    'pooling/loops_cpu.cpp',
    'reduction/squares_cpu.cpp',
  ],
  'updates': [
    'optimizer/adaptive_cpu.cpp',
    'optimizer/sgd_cpu.cpp',
  ],
}
# The compiler vectorises a choice between floats only if it may compute both sides.
unit_args = {'branching': ['-fno-trapping-math'], 'updates': ['-fno-trapping-math', '-ffp-contract=off']}
foreach name, sources : vector_units
  if get_option('merge_sources')
    includes = ''
    foreach source : sources
      includes += f'#include "ops/@source@"\n'
    endforeach
    unit = f'vector_@name@-unity0.cpp'
    sources = configure_file(input: 'cpu/vector_unit.cpp.in', output: unit, configuration: {'INCLUDES': includes, 'UNIT': unit})
  endif
  parts += static_library('vector_' + name, sources,
    include_directories: visible_headers,
    cpp_args: vector_args + unit_args.get(name, dispatch_args),
    dependencies: [fmt, highway, onednn])
endforeach
parts += static_library('row_updates', 'optimizer/rows_cpu.cpp', include_directories: visible_headers, cpp_args: vector_args + unit_args['updates'])

units = {
  'core': [
    'autograd/autograd.cpp',
    'autograd/hooks.cpp',
    'autograd/lookups.cpp',
    'core/apply.cpp',
    'core/array.cpp',
    'core/call_settings.cpp',
    'core/checks.cpp',
    'core/composite.cpp',
    'core/eager.cpp',
    'core/eager_inline.cpp',
    'core/lazy_copy.cpp',
    'core/op.cpp',
    'core/primitives.cpp',
    'core/recorder.cpp',
    'core/region.cpp',
    'core/tape.cpp',
    'core/tensor_type.cpp',
    'core/view.cpp',
    'debug/backward_watch.cpp',
    'debug/findings.cpp',
    'debug/forward_watch.cpp',
    'kernel/kernel.cpp',
    'kernel/tuning.cpp',
    'kernel/walks.cpp',
    'kernel/widened.cpp',
  ],
  'cpu_kernels': [
    'attention/blocked_cpu.cpp',
    'cpu/instructions.cpp',
    'creation/fill_cpu.cpp',
    'detection/detection_cpu.cpp',
    'expression/fused_cpu.cpp',
    'expression/tiles_cpu.cpp',
    'indexing/indexing_cpu.cpp',
    'loss/loss_cpu.cpp',
    'movement/movement_cpu.cpp',
    'movement/regions_cpu.cpp',
    'normalization/batch_norm_cpu.cpp',
    'normalization/rows_cpu.cpp',
    'ordering/ordering_cpu.cpp',
    'pooling/pooling_cpu.cpp',
    'recurrent/recurrence_cpu.cpp',
    'reduction/argmax_cpu.cpp',
    'convolution/columns_cpu.cpp',
    'convolution/few_channels_cpu.cpp',
    'convolution/onednn_cpu.cpp',
    'convolution/packed_gemm_cpu.cpp',
    'convolution/packed_onednn_cpu.cpp',
    'convolution/packed_winograd_cpu.cpp',
    'convolution/winograd_cpu.cpp',
    'convolution/winograd_split.cpp',
    'cpu/onednn.cpp',
    onednn_runtime == onednn_threadpool ? 'cpu/onednn_threadpool.cpp' : 'cpu/onednn_own_threads.cpp',
    'matmul/amx_cpu.cpp',
    'matmul/blocked_gemm_cpu.cpp',
    'matmul/matmul_cpu.cpp',
    'matmul/parallel_gemm_cpu.cpp',
  ],
  'arrays': [
    'creation/fill.cpp',
    'elementwise/activation.cpp',
    'elementwise/arithmetic.cpp',
    'elementwise/binary.cpp',
    'elementwise/domain.cpp',
    'elementwise/epilogue.cpp',
    'elementwise/special.cpp',
    'elementwise/unary.cpp',
    'expression/expression.cpp',
    'expression/formula.cpp',
    'expression/fused.cpp',
    'indexing/indexing.cpp',
    'indexing/scatter.cpp',
    'indexing/selection.cpp',
    'indexing/subscript.cpp',
    'movement/arrangement.cpp',
    'movement/movement.cpp',
    'movement/regions.cpp',
    'ordering/ordering.cpp',
    'ordering/search.cpp',
    'random/distributions.cpp',
    'random/random.cpp',
    'reduction/derived.cpp',
    'reduction/reduction.cpp',
  ],
  'layers': [
    'attention/attention.cpp',
    'attention/rotary.cpp',
    'convolution/convolution.cpp',
    'detection/boxes.cpp',
    'detection/detection.cpp',
    'loss/ctc.cpp',
    'loss/linear_loss.cpp',
    'loss/loss.cpp',
    'loss/weighted_loss.cpp',
    'matmul/einsum.cpp',
    'matmul/matmul.cpp',
    'normalization/batch_norm.cpp',
    'normalization/rows.cpp',
    'optimizer/adaptive.cpp',
    'optimizer/gate.cpp',
    'optimizer/row_sparse.cpp',
    'optimizer/sgd.cpp',
    'optimizer/update.cpp',
    'pooling/grid_sample.cpp',
    'pooling/pooling.cpp',
    'pooling/resample.cpp',
    'quantization/int8_weights.cpp',
    'quantization/integer_matmul.cpp',
    'recurrent/recurrence.cpp',
    'recurrent/whole_layer.cpp',
  ],
  'services': [
    'comm/codec_cpu.cpp',
    'comm/collective.cpp',
    'comm/communicate.cpp',
    'comm/communicator.cpp',
    'comm/flat.cpp',
    'comm/flat_cpu.cpp',
    'comm/job.cpp',
    'comm/launch.cpp',
    'comm/order_check.cpp',
    'comm/rank.cpp',
    'comm/server/server.cpp',
    'comm/server/server_exchange.cpp',
    'comm/team.cpp',
    'fft/fourier.cpp',
    'fft/short_time.cpp',
    'linalg/factorize.cpp',
    'linalg/least_squares.cpp',
    'linalg/linalg_cpu.cpp',
    'linalg/matrices.cpp',
    'linalg/solve.cpp',
    'science/load.cpp',
    'custom/custom.cpp',
    'custom/guarded.cpp',
    'custom/node.cpp',
    'host/dlpack.cpp',
    'host/print.cpp',
    'host/read.cpp',
  ],
}
foreach name, sources : units
  parts += static_library('ops_' + name, sources,
    include_directories: visible_headers,
    cpp_args: vector_args + dispatch_args,
    dependencies: [dlpack, fmt, highway, onednn],
    override_options: one_unit + (name.startswith('cpu_') ? [] : without_loops))
endforeach
