# What ./run installs into .cache/env. The C++ compiler and the CUDA toolkit are the machine's own.
name: sluice
channels:
  - conda-forge
  - nodefaults
dependencies:
  - meson >=1.4,<2
  - ninja >=1.11
  - cmake >=3.25 # Meson finds oneDNN through its CMake package
  - pkg-config
  - ccache >=4.8
  - catch2 >=3.8,<4
  - tbb-devel >=2022,<2024
  - onednn >=3.11,<4 threadpool*
  - libhwy >=1.2,<2
  - libjpeg-turbo >=3.1,<4
  - libpng >=1.6,<2
  - zlib >=1.3,<2
  - miniz >=3,<4
  - libexif >=0.6.24,<0.7
  - libwebp-base >=1.3,<2
  - libtiff >=4.5,<5
  - giflib >=5.2,<7
  - pcre2 >=10.42,<11
  - libutf8proc >=2.9,<3
  - libonnx >=1.20,<2
  - openblas >=0.3.28,<0.4 pthreads*
  - eigen >=3.4,<6
  - dlpack >=1.1,<2
  - fmt >=11,<13
  - nlohmann_json >=3.11,<4
  - cli11 >=2.4,<3
  - tomlplusplus >=3.3,<4
  - mpich >=4.2,<6
