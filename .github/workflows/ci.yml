name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  dependencies:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2

  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          # Without a GPU, DX12's one adapter is WARP.
          - { os: windows-latest, backend: dx12 }
          - { os: macos-latest, backend: metal }
    runs-on: ${{ matrix.os }}
    env:
      WGPU_BACKEND: ${{ matrix.backend }}
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - run: cargo test --locked --no-fail-fast

  binaries:
    if: github.event_name == 'push'
    strategy:
      matrix:
        # The oldest Ubuntu, so that its binary runs on the oldest glibc.
        os: [ubuntu-22.04, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: cargo install --locked --path . --root installed
      - run: installed/bin/greenwave train --demo --device cpu
      # An artifact loses the mark that makes a file executable, and an archive keeps it.
      - run: tar -czf "greenwave-$RUNNER_OS-$RUNNER_ARCH.tar.gz" README.md LICENSE-* -C installed/bin .
      - uses: actions/upload-artifact@v4
        with:
          name: greenwave-${{ runner.os }}-${{ runner.arch }}
          path: greenwave-*.tar.gz

  release:
    if: github.ref_type == 'tag'
    needs: [linux, dependencies, test, binaries]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" greenwave-*.tar.gz
        env:
          GH_TOKEN: ${{ github.token }}
