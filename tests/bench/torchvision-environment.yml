# What ./run bench installs into .cache/torchvision. It stands apart, as it may need an older PyTorch.
name: sluice-torchvision
channels:
  - conda-forge
  - nodefaults
dependencies:
  - torchvision >=0.24 cpu*
