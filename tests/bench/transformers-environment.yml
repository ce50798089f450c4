# What ./run peers installs into .cache/transformers.
name: sluice-transformers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytorch-cpu >=2.10
  - transformers >=5,<6
  - tokenizers
  - peft >=0.18
  - jinja2
