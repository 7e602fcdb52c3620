name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The oldest system sets the oldest C library that the package runs with.
          - { name: linux, runner: ubuntu-22.04, package: packaging/build-deb.sh, files: target/*.deb }
          - { name: macos, runner: macos-14, package: packaging/build-macos.sh, files: target/*.zip }
          - { name: windows, runner: windows-2022, package: packaging/build-windows.sh, files: target/*.zip }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable --no-self-update && rustup default stable
      - if: matrix.name == 'macos'
        run: brew install librsvg
      - run: cargo test --locked
      - run: ${{ matrix.package }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: ${{ matrix.files }}
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" ./* --draft --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
