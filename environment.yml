name: neptune-uq
channels:
  - conda-forge
dependencies:
  - python >=3.11,<3.14
  - mpich >=4.2,<6
  - mpi4py >=4,<5
  - petsc >=3.22,<4 *real*
  - petsc4py >=3.22,<4
  - numpy >=2,<3
  - scipy >=1.15,<2
  - numba >=0.61,<1
  - h5py >=3.11,<4
  - pandas >=2.2,<4
  - scikit-learn >=1.5,<2
  - matplotlib-base >=3.9,<4
  - pip
  - pip:
      - --editable .[test]
