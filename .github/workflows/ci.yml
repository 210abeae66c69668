name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # asv looks up the main branch
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: bash .ci/run
