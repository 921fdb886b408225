name: Release

on:
  push:
    tags: ["v*"]
  # Builds everything, and publishes nothing.
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"
  # Unset, the bundled SQLite is compiled for the runner's own macOS.
  MACOSX_DEPLOYMENT_TARGET: "11.0"

jobs:
  build:
    strategy:
      matrix:
        include:
          - { target: x86_64-unknown-linux-musl, os: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-musl, os: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, os: macos-15-intel }
          - { target: aarch64-apple-darwin, os: macos-15 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      TARGET: ${{ matrix.target }}
      PROGRAMS: target/${{ matrix.target }}/release
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the package's version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(packaging/version)"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - name: Install a C compiler for musl, for the bundled SQLite
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - run: cargo build --locked --release --target "$TARGET"
      - name: Make the archive, and hand a lane off with what it holds
        run: |
          archive=$(packaging/archive "$PROGRAMS" "$TARGET" dist)
          mkdir unpacked
          tar -xzf "$archive" -C unpacked --strip-components=1
          packaging/try unpacked/bin
      - name: Check that it is static, and make the Debian package
        if: runner.os == 'Linux'
        run: |
          file "$PROGRAMS/git-handoff" | grep -E 'static(ally|-pie) linked'
          packaging/deb "$PROGRAMS" dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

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
      - run: sha256sum git-handoff* >SHA256SUMS
      - name: Make a draft release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes git-handoff* SHA256SUMS
