# Everything that cnnlab needs. Afterwards, in the checkout: pip install .
name: cnnlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.11,<3.13
  - pytorch >=2.6,<3
  - torchvision >=0.21,<1
  - jupyterlab >=4
  - matplotlib-base >=3.8
  - numpy >=1.26
  - pandas >=2.1
  - scikit-learn >=1.4
  - pip
