name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: scripts/test
      - run: cargo build --release --locked
      - uses: actions/upload-artifact@v4
        with:
          name: gvae-${{ runner.os }}-${{ runner.arch }}
          path: target/release/gvae${{ runner.os == 'Windows' && '.exe' || '' }}
