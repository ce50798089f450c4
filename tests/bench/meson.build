executable('collectives', 'collectives.cpp', dependencies: simulated_job, override_options: ['optimization=1'])

if have_samples
  executable('overlap_step', 'overlap_step.cpp', dependencies: training, override_options: ['optimization=1'])
  soak = executable('soak', 'soak.cpp', dependencies: [sluice, fmt], override_options: ['optimization=0'])
  test('mixed_work', soak, args: ['3', meson.current_build_dir()], timeout: 120)
  alias_target('benchmarks',
    soak,
    executable('growth', 'growth.cpp', dependencies: training, override_options: ['optimization=1']),
    training_programs['train_cifar10'],
    im2rec,
    training_programs['finetune_lm'],
    executable('decode_images', 'decode_images.cpp', dependencies: [sluice, fmt], override_options: ['optimization=0']),
    executable('overhead', 'overhead.cpp', dependencies: training, override_options: ['optimization=2']),
    executable('inference', 'inference.cpp', dependencies: training, override_options: ['optimization=0']),
    executable('sequences', 'sequences.cpp', dependencies: training, override_options: ['optimization=0']),
    executable('winograd', 'winograd.cpp', dependencies: [training, sluice_internals], override_options: ['optimization=0']),
    executable('sweep', 'sweep.cpp', link_with: operators_by_name, dependencies: [sluice_internals, json],
      override_options: ['optimization=0']),
    executable('branches', 'branches.cpp', dependencies: [sluice_internals], override_options: ['optimization=1']),
    executable('fusion', 'fusion.cpp', dependencies: [sluice_internals], override_options: ['optimization=0']),
    executable('sparse', 'sparse.cpp', dependencies: [sluice_internals], override_options: ['optimization=0']),
    executable('shapes', 'shapes.cpp', dependencies: [sluice_internals], override_options: ['optimization=0']),
    executable('model_file', 'model_file.cpp', dependencies: [sluice_internals], override_options: ['optimization=0']),
    executable('decoding', 'decoding.cpp', dependencies: [sluice, fmt], override_options: ['optimization=3']),
    executable('peak', 'peak.cpp', dependencies: [fmt, cpp_runtime]),
    executable('splits', 'splits.cpp', dependencies: splits_support, override_options: ['optimization=0']),
    executable('scheduling', 'scheduling.cpp', dependencies: [training, sluice_internals, tbb], override_options: ['optimization=1']),
    executable('launches', 'launches.cpp',
      link_whole: simulated_kernels,
      link_with: simulated_gpu,
      dependencies: [training, sluice_internals],
      override_options: ['optimization=0']))
endif
