project('sluice', 'cpp',
  version: '1.1.0',
  meson_version: '>=1.4',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=3', 'b_ndebug=if-release'])

cpp = meson.get_compiler('cpp')
fs = import('fs')
add_project_arguments(
  cpp.get_supported_arguments('-Wshadow', '-Wnon-virtual-dtor', '-fno-semantic-interposition', '-fno-math-errno'),
  language: 'cpp')
if cpp.get_id() == 'gcc'
  # With its default heap of 128 MB, g++ spends a tenth of a large unit's time on collecting garbage.
  add_project_arguments('--param=ggc-min-heapsize=524288', language: 'cpp')
endif

# g++ clears a struct of a few hundred bytes with `rep stos`, whose start-up cost shows in every operator call.
dispatch_args = cpp.get_supported_arguments('-mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign')

if cpp.get_id() == 'clang'
  add_project_arguments(cpp.get_supported_arguments(
    '-Wno-deprecated-declarations',  # in libstdc++ 12
    '-Wno-c2y-extensions',  # in Catch2's macros
    '-Wno-pass-failed',  # a sanitizer keeps loops from being vectorised
  ), language: 'cpp')
endif

# Parsing the standard headers takes most of a small file's time, so the sources of a target are compiled as one
# translation unit. Their file-local names must therefore differ.
one_unit = get_option('merge_sources') ? ['unity=on', 'unity_size=100'] : []
if get_option('merge_sources')
  # A unit includes its sources by their absolute paths, which would then show in error messages.
  add_project_arguments('-fmacro-prefix-map=@0@/='.format(meson.project_source_root()),
    cpp.get_supported_arguments('-Wno-subobject-linkage'),
    language: 'cpp')
endif
# Only code with loops over elements gains from -O3. Cold code, such as an importer's tables, is slow to optimise.
is_release = get_option('optimization') == '3'
without_loops = is_release ? ['optimization=2'] : []
cold = is_release ? ['optimization=1'] : []

# For the code that reads users' files.
parser_args = get_option('fuzz') ? ['-fsanitize=fuzzer-no-link'] : []

# A project that has Sluice as a subproject gets the library alone, unless it asks for more.
have_samples = get_option('samples').disable_auto_if(meson.is_subproject()).allowed()
tests_option = get_option('tests').disable_auto_if(meson.is_subproject())

threads = dependency('threads')
dl = dependency('dl')
fmt = dependency('fmt', include_type: 'system')
tbb = dependency('tbb', include_type: 'system')
zlib = dependency('zlib', include_type: 'system')
highway = dependency('libhwy', include_type: 'system')
json = dependency('nlohmann_json', include_type: 'system')
dlpack = dependency('dlpack', method: 'cmake', modules: ['dlpack::dlpack'], include_type: 'system')
onednn = dependency('dnnl', method: 'cmake', modules: ['DNNL::dnnl'], version: '>=3.11', include_type: 'system')

# conda-forge's libraries need the libstdc++ beside them, which is newer than the compiler's own.
# It is named by path because the compiler's folders are searched first.
dependency_libdir = ''
runtime_link_args = []
foreach package : [zlib, tbb]
  folder = package.get_variable(pkgconfig: 'libdir', default_value: '').replace('\\ ', ' ')
  if folder != '' and fs.is_dir(folder / '../conda-meta')
    dependency_libdir = folder
    runtime_link_args = [folder / 'libstdc++.so.6', '-Wl,-rpath,' + folder]
  endif
endforeach
cpp_runtime = declare_dependency(link_args: runtime_link_args)

# The packages that ./run installs lie in the checkout, so an installation takes its own copies of them.
copies_dependencies = runtime_link_args != [] and dependency_libdir.startswith(meson.project_source_root() / '.cache')
copies_folder = 'sluice/lib'
library_folder = get_option('prefix') / get_option('libdir')
to_libraries = '$ORIGIN' / fs.relative_to(library_folder, get_option('prefix') / get_option('bindir'))
installed_library = {'install': true, 'install_rpath': '$ORIGIN:$ORIGIN' / copies_folder}
installed_program = {'install': true, 'install_rpath': to_libraries + ':' + to_libraries / copies_folder}
version_header = fs.read('engine/include/sluice/version.h')
numbers = meson.project_version().split('.')
foreach line : ['_MAJOR ' + numbers[0], '_MINOR ' + numbers[1], '_PATCH ' + numbers[2], ' "@0@"'.format(meson.project_version())]
  assert(version_header.contains('SLUICE_VERSION' + line + '\n'), 'version.h differs from the version of the project')
endforeach
# Options structs may gain fields in a minor release, so programs are then compiled again.
interface_version = '.'.join(numbers[0], numbers[1])

# Private headers are included by their path from here.
private_headers = include_directories('.')

# Each folder adds its static library and its public headers, and sees only the folders before it.
parts = []
public_folders = []
foreach folder : ['engine', 'memory', 'ops', 'graph', 'io']
  public_folders += folder / 'include'
  visible_headers = [private_headers, include_directories(public_folders)]
  subdir(folder)
  install_subdir(folder / 'include/sluice', install_dir: get_option('includedir'))
endforeach

libsluice = shared_library('sluice',
  link_whole: parts,
  dependencies: [cpp_runtime, tbb],  # Meson would not record the folder of a wrap's oneTBB for the parts
  link_args: '-Wl,-Bsymbolic-functions',
  version: meson.project_version(),
  soversion: interface_version,
  kwargs: installed_library)
public_headers = declare_dependency(include_directories: public_folders)
sluice = declare_dependency(link_with: libsluice, dependencies: [public_headers, threads, cpp_runtime])
meson.override_dependency('sluice', sluice)

# For the CUDA module and the tests.
sluice_internals = declare_dependency(include_directories: private_headers, dependencies: [sluice, fmt])

subdir('ops/cuda')
if have_cuda
  cuda_module = shared_module('sluice_cuda', cuda_module_sources,
    link_whole: [cuda_programs, cuda_compiler, cudnn_planning, attention_planning],
    dependencies: [sluice_internals, cuda_libraries, nccl, dl],
    gnu_symbol_visibility: 'hidden',
    link_language: 'cpp',
    override_options: one_unit + without_loops,
    build_rpath: cuda_rpath,
    kwargs: installed_library)
endif
subdir('ops/comm/mpi')
if mpi.found()
  mpi_module = shared_module('sluice_mpi', mpi_module_sources,
    cpp_args: ['-DMPICH_SKIP_MPICXX', '-DOMPI_SKIP_MPICXX'],
    dependencies: [sluice_internals, mpi],
    gnu_symbol_visibility: 'hidden',
    override_options: one_unit + without_loops,
    kwargs: installed_library)
endif
subdir('ops/science')
# What a test of linear algebra or Fourier transforms depends on. It is empty if the module is not built.
science_module = []
if have_science
  science_module += shared_module('sluice_science', science_module_sources,
    cpp_args: science_args,
    dependencies: [sluice_internals, science_libraries],
    gnu_symbol_visibility: 'hidden',
    kwargs: installed_library)
endif
subdir('io/image/module')
image_module = shared_module('sluice_images', image_module_sources,
  cpp_args: parser_args,
  dependencies: [sluice_internals, image_libraries],
  gnu_symbol_visibility: 'hidden',
  kwargs: installed_library)
subdir('io/mxnet')
mxnet_module = shared_module('sluice_mxnet', link_whole: mxnet_parts, dependencies: sluice, kwargs: installed_library)
subdir('io/onnx')
# What a test that reads or writes ONNX files depends on. It is empty if the module is not built.
onnx_module = []
if have_onnx
  onnx_module += shared_module('sluice_onnx', link_whole: onnx_parts, dependencies: sluice, kwargs: installed_library)
endif
alias_target('library', libsluice, image_module)
if have_samples
  subdir('samples')
endif
subdir('scripts/install')
catch2 = dependency('catch2-with-main', version: '>=3', required: tests_option, include_type: 'system')
if catch2.found()
  subdir('tests')
  foreach script : ['layers', 'tally']
    test(script, find_program(f'tests/scripts/@script@_test.py'))
  endforeach
endif
