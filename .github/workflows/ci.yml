name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # The tests that need ../shared skip here. Any other skip fails the run.
  test:
    runs-on: ubuntu-24.04 # has Chromium
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2 # for spaCy's English model
        with:
          init-shell: none
      - run: .ci/run
        env:
          # pip would download several GB of CUDA libraries.
          INSTALL_TORCH: uv pip install --quiet --python .venv --torch-backend cpu
