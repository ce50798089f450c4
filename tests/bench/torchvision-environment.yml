# What ./run peers installs into .cache/torchvision. It stands apart, as it may need an older PyTorch.
name: sluice-torchvision
channels:
  - conda-forge
  - nodefaults
dependencies:
  - torchvision >=0.24 cpu*
  - timm >=1
  - onnx >=1.20
  - pip
  - pip:
      - onnxscript>=0.7,<1 # conda-forge's is too old for PyTorch's exporter
      - onnxruntime>=1.24,<2
      - transformers>=5,<6
