# The parts of the MPI module. The root file links them, which puts the module beside the library.

# conda-forge's MPICH names libraries in its pkg-config file that it does not install for linking.
conda_mpi = runtime_link_args != [] and fs.exists(dependency_libdir / 'libmpi.so')
mpi_prefix = get_option('mpi_prefix')
if mpi_prefix != '' and get_option('mpi').allowed()
  if not fs.is_absolute(mpi_prefix) or not fs.is_file(mpi_prefix / 'include/mpi.h')
    error('mpi_prefix must be the absolute path of a folder that has include/mpi.h, but is ' + mpi_prefix)
  endif
  mpi_libdir = mpi_prefix / (fs.exists(mpi_prefix / 'lib64/libmpi.so') ? 'lib64' : 'lib')
  # -I comes before the other dependencies' folders, where another mpi.h may lie.
  mpi = declare_dependency(
    compile_args: '-I' + mpi_prefix / 'include',
    link_args: '-Wl,-rpath,' + mpi_libdir,
    dependencies: cpp.find_library('mpi', dirs: mpi_libdir))
elif conda_mpi and get_option('mpi').allowed()
  mpi = declare_dependency(
    compile_args: ['-isystem', dependency_libdir / '../include'],
    dependencies: cpp.find_library('mpi', dirs: dependency_libdir))
else
  mpi = dependency('mpi', language: 'cpp', include_type: 'system', required: get_option('mpi'))
endif
summary('MPI', mpi.found(), bool_yn: true)

mpi_module_sources = files('library.cpp', 'network.cpp', 'watch.cpp', 'witness.cpp')
