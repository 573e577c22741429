# Builds what a release ships, for a tag such as v0.2.0, and attaches it to a draft release.
name: Release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  runtimes:
    runs-on: ubuntu-24.04
    container: debian:12
    defaults:
      run:
        shell: bash
    steps:
      - run: apt-get update && apt-get install --yes bzip2 ca-certificates git python3-pip
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: scripts/platforms.sh wasm windows
      - name: Pack
        run: |
          cmake --install build/platforms/windows --prefix mind-runtime-windows
          tar -czf mind-runtime-windows.tar.gz mind-runtime-windows
          tar -czf mind-runtime-web.tar.gz -C build/platforms/wasm web
      - uses: actions/upload-artifact@v4
        with:
          name: release-runtimes
          path: mind-runtime-*.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: windows-runner
          path: build/libexec/mindc/runner-windows.exe

  wheels:
    needs: runtimes
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: windows-runner
          path: build/libexec/mindc
      - run: pipx run 'cibuildwheel>=3.2,<4' --output-dir dist # Its settings are in pyproject.toml.
      - uses: actions/upload-artifact@v4
        with:
          name: release-wheels
          path: dist/*.whl

  release:
    if: github.ref_type == 'tag'
    needs: wheels
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: release-*
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" ./*
        env:
          GH_TOKEN: ${{ github.token }}
