# What `./run lint` installs into .cache/lint.
name: sluice-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools 22.* # one major version, as each formats a little differently
  - clang-22 # the compiler's own headers, which clang-tidy reads
  - ruff >=0.14,<0.17
  - mypy >=1.15
  - shellcheck >=0.10,<0.12
