cli11 = dependency('CLI11', include_type: 'system')
sample_dependencies = [sluice, cli11, fmt]
