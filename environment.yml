# What weft and its tests need, from conda-forge. launch/setup makes this environment in
# build/conda where it cannot use apt. The CUDA Toolkit and NCCL come from the machine.
name: weft
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc=14 # The newest that every supported nvcc takes.
  - gxx=14
  - binutils
  - cmake>=3.22
  - ninja
  - pkg-config
  - cli11
  - eigen
  - fmt
  - icu
  - libcurl
  - libjpeg-turbo
  - libpng
  - libprotobuf
  - libutf8proc
  - libwebp-base
  - nlohmann_json
  - openmpi
  - openssl
  - pcre2
  - xxhash
  - zimg
  - zlib
  - zstd
  # For the tests.
  - benchmark
  - gmock
  - gtest
  - jq
  - libboost-devel
  - lmdb
