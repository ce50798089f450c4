# What ./run peers installs into .cache/onnx: the makers' own readers of the files that Sluice exchanges.
name: sluice-onnx
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.12.*
  - pip
  - pip:
      - huggingface_hub>=1,<2
      - numpy>=2,<3
      - onnx>=1.20,<2
      - onnxruntime>=1.24,<2
      - pillow>=11
      - safetensors>=0.6,<1
