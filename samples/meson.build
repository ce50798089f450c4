cli11 = dependency('CLI11', include_type: 'system')
sample_dependencies = [sluice, cli11, fmt]

im2rec = executable('im2rec', 'im2rec.cpp', dependencies: [sluice, cli11], install: true)
