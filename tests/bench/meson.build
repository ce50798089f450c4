if get_option('samples')
  executable('overlap_step', 'overlap_step.cpp', dependencies: training, override_options: ['optimization=1'])
endif
