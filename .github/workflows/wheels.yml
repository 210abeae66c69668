# Builds and tests the source archive and the wheels, and keeps them as artifacts.
name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  archive:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v4
        with:
          name: archive
          path: dist/*.tar.gz

  wheel:
    needs: archive
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: archive
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Meson would prefer Homebrew's libomp to the one that pyproject.toml asks for.
      - if: runner.os == 'macOS'
        run: brew install micromamba && brew uninstall --force --ignore-dependencies libomp
      - run: python -m pip install "cibuildwheel>=4,<5"
      - run: python -m cibuildwheel --output-dir wheelhouse densest-*.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: wheelhouse/*.whl
