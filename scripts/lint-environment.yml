# What `./run lint`, `sanitize` and `fuzz` install into .cache/lint.
name: sluice-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools 22.* # one major version, as each formats a little differently
  - clang-22
  - python-clang 22.* # libclang, with which reference.py reads the headers
  - compiler-rt22 # libFuzzer and the sanitizers
  - llvm-tools 22.* # the names in their reports
  - cuda-cuobjdump # for the test of the GPU kernels' machine code
  - ruff >=0.14,<0.17
  - mypy >=1.15
  - shellcheck >=0.10,<0.12
