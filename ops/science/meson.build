# The parts of the module for linear algebra and Fourier transforms. The root file links them, which puts it
# beside the library.
science_libraries = [
  dependency('openblas', required: get_option('science'), include_type: 'system'),
  dependency('eigen3', version: '>=3.4', required: get_option('science'), include_type: 'system'),
]
have_science = science_libraries[0].found() and science_libraries[1].found()
summary('Linear algebra and FFT on the CPU', have_science, bool_yn: true)

science_module_sources = files('eigen_fft.cpp', 'lapack.cpp')
# Otherwise each product of complex numbers checks for NaN, to recover infinities.
science_args = cpp.get_supported_arguments('-fcx-limited-range')
