# All that stagecut needs, without root: conda env create -f scripts/environment.yml
name: stagecut
channels: [conda-forge, nodefaults]
dependencies:
  - c-compiler
  - cmake
  - ninja
  - openmpi
  - hdf5
  - openblas
  - jansson
  - yaml
  - libevent
  - pcre2
  - uchardet
  - libutf8proc
  - cmocka
  - bats-core
  - jq
