# What ./run peers installs into .cache/llama.
name: sluice-llama
channels:
  - conda-forge
  - nodefaults
dependencies:
  - llama.cpp * cpu*
  - gguf
