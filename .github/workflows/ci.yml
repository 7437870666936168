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
      # Naming the compiler makes it an error if the binary does not carry DXC.
      - if: runner.os == 'Windows'
        run: target/release/gvae check
        env:
          WGPU_BACKEND: dx12
          WGPU_DX12_COMPILER: staticdxc
      - uses: actions/upload-artifact@v4
        with:
          name: gvae-${{ runner.os }}-${{ runner.arch }}
          path: target/release/gvae${{ runner.os == 'Windows' && '.exe' || '' }}
