# The parts of the MPI module. The root file links them, which puts the module beside the library.

# conda-forge's MPICH names libraries in its pkg-config file that it does not install for linking.
conda_mpi = runtime_link_args != [] and fs.exists(dependency_libdir / 'libmpi.so')
if conda_mpi and get_option('mpi').allowed()
  mpi = declare_dependency(
    compile_args: ['-isystem', dependency_libdir / '../include'],
    dependencies: cpp.find_library('mpi', dirs: dependency_libdir))
else
  mpi = dependency('mpi', language: 'cpp', include_type: 'system', required: get_option('mpi'))
endif
summary('MPI', mpi.found(), bool_yn: true)

mpi_module_sources = files('library.cpp', 'network.cpp', 'watch.cpp', 'witness.cpp')
