# Each folder adds its Catch2 programs.
test_dependencies = [sluice_internals, catch2]
mpirun = find_program(mpi_prefix == '' ? 'mpirun' : mpi_prefix / 'bin/mpirun',
  required: get_option('mpi').disable_auto_if(not mpi.found()))
# Open MPI asks for leave to start more processes than there are cores, and to run as root, as in a container.
mpirun_environment = {
  'OMPI_MCA_rmaps_base_oversubscribe': '1',
  'PRTE_MCA_rmaps_default_mapping_policy': ':oversubscribe',
  'OMPI_ALLOW_RUN_AS_ROOT': '1',
  'OMPI_ALLOW_RUN_AS_ROOT_CONFIRM': '1',
}

foreach folder : ['engine', 'memory', 'ops', 'graph', 'parallel', 'io', 'mxnet', 'onnx', 'checkpoint', 'train', 'cuda', 'samples', 'examples', 'fuzz', 'docs', 'bench', 'report']
  subdir(folder)
endforeach
