# Defines the parts of the CUDA module. The root meson.build links them, so the module is beside the library.

# Each family has a header of GPU programs, the kernels that launch them (.cpp) and their instantiations
# for nvcc (.cu). Only the .cu file needs CUDA, so the tests can run the rest on any machine.
program_families = [
  'attention/tiled',
  'comm/flat',
  'convolution/plain',
  'creation/fill',
  'cuda/trial/testbed',
  'detection/detection',
  'elementwise/elementwise',
  'expression/fused',
  'indexing/indexing',
  'linalg/linalg',
  'loss/loss',
  'matmul/plain',
  'movement/movement',
  'normalization/batch_norm',
  'normalization/rows',
  'ordering/ordering',
  'pooling/pooling',
  'random/random',
  'reduction/reduction',
  'recurrent/recurrence',
  'optimizer/adaptive',
  'optimizer/rows',
  'optimizer/sgd',
]
cuda_program_kernels = files('fold_kernel.cpp', 'tiling.cpp', 'trial/trial.cpp', '../expression/source_cuda.cpp',
  '../recurrent/layer_trial_cuda.cpp')
cuda_program_lists = []
uncontracted_lists = []
foreach family : program_families
  cuda_program_kernels += files('..' / family + '_cuda.cpp')
  if family in ['elementwise/elementwise', 'expression/fused']
    uncontracted_lists += files('..' / family + '_cuda.cu')
  else
    cuda_program_lists += files('..' / family + '_cuda.cu')
  endif
endforeach

cuda_option = get_option('cuda')
cuda_libraries = []
have_cuda = add_languages('cuda', native: false, required: cuda_option)
if have_cuda
  cuda_toolkit = dependency('cuda', version: '>=12.8', modules: ['cudart', 'cublasLt', 'nvrtc'],
                            include_type: 'system', required: cuda_option)
  have_cuda = cuda_toolkit.found()
endif
if have_cuda
  # cuDNN is installed either in the toolkit or among the system's libraries.
  cudnn = dependency('cuda', modules: ['cudart', 'cudnn'], include_type: 'system', required: false)
  if not cudnn.found()
    cudnn = cpp.find_library('cudnn', required: cuda_option)
  endif
  cuda_libraries = [cuda_toolkit, cudnn]
  have_cuda = cudnn.found() and cpp.has_header_symbol('cudnn_graph.h', 'CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR',
                                                      dependencies: cuda_libraries, required: cuda_option)
endif
# These libraries are loaded at their first use, so only their headers are needed.
foreach header : ['cublas_v2.h', 'cufftXt.h', 'cusolverDn.h']
  have_cuda = have_cuda and cpp.has_header(header, dependencies: cuda_libraries, required: cuda_option)
endforeach
summary('CUDA back end', have_cuda, bool_yn: true)
if not have_cuda
  subdir_done()
endif

# Lets the build tree run where the loader does not know the toolkit. LD_LIBRARY_PATH comes first.
nvcc = find_program(meson.get_compiler('cuda').cmd_array()[-1], 'nvcc', required: false)
cuda_rpath = nvcc.found() ? fs.parent(fs.parent(nvcc.full_path())) / 'lib64' : ''

architectures = get_option('gpu_architectures')
assert(architectures.length() > 0, 'gpu_architectures must name at least one architecture, such as 90')
nvcc_args = ['-gencode=arch=compute_@0@,code=compute_@0@'.format(architectures[-1])]
# By default nvcc only warns if device code calls a host function, and the kernel's behaviour is then undefined.
nvcc_args += '--diag-error=20011,20013,20014,20015'
foreach architecture : architectures
  nvcc_args += '-gencode=arch=compute_@0@,code=sm_@0@'.format(architecture)
endforeach

for_nvcc = {
  'include_directories': visible_headers,
  'override_options': ['cuda_std=c++20', 'b_sanitize=none'],
  'gnu_symbol_visibility': 'hidden',
}
# These must round as generated code does, since a value may be computed by one and recomputed by the other.
uncontracted = static_library('cuda_uncontracted', uncontracted_lists, cuda_args: nvcc_args + '--fmad=false', kwargs: for_nvcc)
cuda_programs = static_library('cuda_programs', cuda_program_lists, '../ordering/cub.cu',
  link_whole: uncontracted,
  cuda_args: nvcc_args,
  kwargs: for_nvcc)

# cuDNN's attention needs the headers of its front end, which are a download of their own.
front_end_folder = meson.project_source_root() / '.cache/cudnn-frontend/include'
front_end = declare_dependency(compile_args: fs.is_dir(front_end_folder) ? ['-isystem', front_end_folder] : [])
have_front_end = cpp.has_header('cudnn_frontend.h', dependencies: front_end)
summary('Attention from cuDNN', have_front_end, bool_yn: true)
attention_planning = []
if have_front_end
  attention_planning = static_library('attention_planning', '../attention/plan_cuda.cpp',
    implicit_include_directories: false, # this folder's cudnn.h would hide NVIDIA's
    dependencies: [sluice_internals, cuda_libraries, front_end, dl],
    override_options: ['optimization=1'],
    gnu_symbol_visibility: 'hidden')
endif

# This library is separate because the tests build cuDNN plans with it.
cudnn_planning = static_library('cudnn_planning',
  'cudnn.cpp',
  'status.cpp',
  '../convolution/plan_cuda.cpp',
  dependencies: [sluice_internals, cuda_libraries],
  gnu_symbol_visibility: 'hidden')

# NVRTC compiles generated programs against copies of these headers.
embedded = []
foreach header : [
  'ops/cuda/block.cuh',
  'ops/cuda/compiler/standard.cuh',
  'ops/cuda/fold.h',
  'ops/cuda/grid.h',
  'ops/cuda/pack.h',
  'ops/cuda/tiling.h',
  'ops/elementwise/functions.h',
  'ops/expression/programs_cuda.h',
  'ops/expression/term.h',
  'ops/include/sluice/dtype.h',
  'ops/kernel/elements.h',
  'ops/kernel/half.h',
  'ops/kernel/host_device.h',
  'ops/kernel/math.h',
  'ops/kernel/rounding.h',
]
  embedded += '{"@0@", R"header(@1@)header"}'.format(header.replace('ops/include/', ''), fs.read('../..' / header))
endforeach
cuda_compiler = static_library('cuda_compiler', 'compiler/nvrtc.cpp',
  configure_file(input: 'compiler/headers.cpp.in', output: 'headers.cpp', configuration: {'HEADERS': ','.join(embedded)}),
  dependencies: [sluice_internals, cuda_libraries],
  gnu_symbol_visibility: 'hidden')

cuda_module_sources = cuda_program_kernels + files(
  'backend.cpp',
  'capture.cpp',
  'compiler/load.cpp',
  'device_scope.cpp',
  'identity.cpp',
  'stream.cpp',
  '../convolution/convolution_cuda.cpp',
  '../custom/custom_cuda.cpp',
  '../fft/cufft_cuda.cpp',
  '../linalg/cusolver_cuda.cpp',
  '../matmul/matmul_cuda.cpp',
  '../movement/transfer_cuda.cpp',
  '../recurrent/whole_layer_cuda.cpp',
)

if have_front_end
  cuda_module_sources += files('../attention/attention_cuda.cpp')
endif

# NCCL too is in the toolkit or among the system's libraries. Its non-blocking calls need version 2.14.
nccl = dependency('cuda', modules: ['cudart', 'nccl'], include_type: 'system', required: false)
if not nccl.found()
  nccl = cpp.find_library('nccl', required: get_option('nccl'))
endif
have_nccl = nccl.found() and cpp.has_header_symbol('nccl.h', 'ncclCommFinalize', dependencies: [cuda_libraries, nccl],
                                                   required: get_option('nccl'))
summary('NCCL', have_nccl, bool_yn: true)
if have_nccl
  cuda_module_sources += files('../comm/link_cuda.cpp')
else
  nccl = []
endif
