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

updates = static_library('updates', 'update/adaptive_cpu.cpp', 'update/sgd_cpu.cpp',
  include_directories: visible_headers,
  cpp_args: vector_args + ['-ffp-contract=off', '-fno-trapping-math'],
  dependencies: highway)

# The compiler vectorises a choice between floats only if it may compute both sides.
branching_loops = static_library('branching_loops',
  'elementwise/loops_cpu.cpp',
  'normalization/row_loops_cpu.cpp',
  'sequence/cells_cpu.cpp',
  include_directories: visible_headers,
  cpp_args: vector_args + ['-fno-trapping-math'],
  dependencies: highway)

parts += branching_loops
parts += static_library('ops',
  'core/apply.cpp',
  'core/array.cpp',
  'core/checks.cpp',
  'core/direct.cpp',
  'core/dlpack.cpp',
  'core/eager.cpp',
  'core/kernel.cpp',
  'core/numerics.cpp',
  'core/op.cpp',
  'core/outline.cpp',
  'core/placement.cpp',
  'core/print.cpp',
  'core/recorder.cpp',
  'core/shape.cpp',
  'core/tape.cpp',
  'core/tensor_type.cpp',
  'core/tuning.cpp',
  'core/walks.cpp',
  'core/widened.cpp',
  'cpu/onednn.cpp',
  onednn_runtime == onednn_threadpool ? 'cpu/onednn_threadpool.cpp' : 'cpu/onednn_own_threads.cpp',
  'comm/codec_cpu.cpp', 'comm/collective.cpp', 'comm/communicate.cpp', 'comm/communicator.cpp', 'comm/flat.cpp',
  'comm/flat_cpu.cpp', 'comm/job.cpp', 'comm/launch.cpp', 'comm/order_check.cpp', 'comm/rank.cpp', 'comm/server.cpp',
  'comm/server_exchange.cpp', 'comm/team.cpp',
  'convolution/convolution.cpp', 'convolution/convolution_cpu.cpp', 'convolution/depthwise_cpu.cpp',
  'convolution/dimensions.cpp', 'convolution/onednn_cpu.cpp', 'convolution/thin_cpu.cpp', 'convolution/winograd_cpu.cpp',
  'convolution/winograd_direct_cpu.cpp', 'convolution/winograd_loops_cpu.cpp', 'convolution/winograd_split.cpp',
  'creation/fill.cpp', 'creation/fill_cpu.cpp',
  'custom/custom.cpp',
  'custom/guarded.cpp',
  'custom/node.cpp',
  'elementwise/activation.cpp', 'elementwise/arithmetic.cpp', 'elementwise/binary.cpp', 'elementwise/chain.cpp',
  'elementwise/domain.cpp', 'elementwise/elementwise_cpu.cpp', 'elementwise/unary.cpp',
  'indexing/indexing.cpp', 'indexing/indexing_cpu.cpp',
  'inference/activations_cpu.cpp', 'inference/loops_cpu.cpp', 'inference/onednn_cpu.cpp', 'inference/packed.cpp',
  'inference/panels_cpu.cpp', 'inference/winograd_cpu.cpp',
  'loss/criteria.cpp', 'loss/loss.cpp', 'loss/loss_cpu.cpp',
  'matmul/matmul.cpp', 'matmul/matmul_cpu.cpp', 'matmul/sgemm_cpu.cpp',
  'movement/arrangement.cpp', 'movement/loops_cpu.cpp', 'movement/movement.cpp', 'movement/movement_cpu.cpp',
  'movement/regions.cpp', 'movement/regions_cpu.cpp',
  'normalization/batch_norm.cpp', 'normalization/batch_norm_cpu.cpp', 'normalization/loops_cpu.cpp',
  'normalization/rows.cpp', 'normalization/rows_cpu.cpp',
  'ordering/ordering.cpp', 'ordering/ordering_cpu.cpp',
  'pooling/dimensions.cpp', 'pooling/max_loops_cpu.cpp', 'pooling/pooling.cpp', 'pooling/pooling_cpu.cpp',
  'pooling/resample.cpp',
  'random/distributions.cpp', 'random/random.cpp', 'random/random_cpu.cpp',
  'reduction/derived.cpp', 'reduction/reduction.cpp', 'reduction/reduction_cpu.cpp', 'reduction/squares_cpu.cpp',
  'sequence/attention.cpp', 'sequence/recurrence.cpp', 'sequence/recurrence_cpu.cpp', 'sequence/whole_layer.cpp',
  'update/adaptive.cpp', 'update/gate.cpp', 'update/sgd.cpp',
  include_directories: visible_headers,
  cpp_args: vector_args,
  link_whole: updates,
  dependencies: [dlpack, fmt, highway, onednn])
