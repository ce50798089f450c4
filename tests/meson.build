# Each folder adds its Catch2 programs.
test_dependencies = [sluice_internals, catch2]
foreach folder : ['engine', 'memory', 'ops', 'graph', 'io', 'cuda', 'samples']
  subdir(folder)
endforeach
