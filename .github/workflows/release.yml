# Builds the command, the wheels and the npm packages for each platform, and tries each there. A tag also publishes them.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  native:
    strategy:
      matrix: &platforms
        include:
          - { platform: linux-x64, runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { platform: darwin-x64, runner: macos-15-intel, target: x86_64-apple-darwin }
          - { platform: darwin-arm64, runner: macos-15, target: aarch64-apple-darwin }
          - { platform: win32-x64, runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Build against glibc 2.28, as the wheels are
        if: runner.os == 'Linux'
        run: |
          python3 -m venv "$RUNNER_TEMP/zig"
          source "$RUNNER_TEMP/zig/bin/activate"
          pip install cargo-zigbuild
          cargo zigbuild --locked --release --target "$TARGET.2.28" -p promptplan -p promptplan-node
      - name: Build
        if: runner.os != 'Linux'
        run: cargo build --locked --release --target "$TARGET" -p promptplan -p promptplan-node
      - name: Try the command, and pack it
        run: |
          built=target/$TARGET/release
          case $RUNNER_OS in
            Linux) command=promptplan addon=libpromptplan_node.so ;;
            macOS) command=promptplan addon=libpromptplan_node.dylib ;;
            Windows) command=promptplan.exe addon=promptplan_node.dll ;;
          esac
          "$built/$command" render prompts/quickstart review --allow-exec
          cp LICENSE-* "$built"
          tar -czf "promptplan-$TARGET.tar.gz" -C "$built" "$command" LICENSE-APACHE LICENSE-MIT
          cp "$built/$addon" "$PLATFORM.node"
      - uses: actions/upload-artifact@v5
        with: { name: "command-${{ matrix.platform }}", path: "promptplan-*.tar.gz", if-no-files-found: error }
      - uses: actions/upload-artifact@v5
        with: { name: "addon-${{ matrix.platform }}", path: "*.node", if-no-files-found: error }

  wheel:
    strategy:
      matrix: *platforms
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: { python-version: "3.11" }
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: ${{ env.RUSTUP_TOOLCHAIN }}
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --manifest-path bindings/python/Cargo.toml --out wheels
      - name: Try the wheel
        run: |
          pip install --no-index --find-links wheels promptplan
          python -m promptplan render prompts/quickstart review --allow-exec
      - uses: actions/upload-artifact@v5
        with: { name: "wheel-${{ matrix.platform }}", path: wheels, if-no-files-found: error }

  npm:
    needs: native
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v6
        with: { node-version: 24 }
      - uses: actions/download-artifact@v6
        with: { pattern: addon-*, merge-multiple: true, path: addons }
      - working-directory: bindings/node
        run: |
          npm ci
          npx tsc
          npm pkg set repository.url="git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
          node scripts/release.js ../../addons ../../tarballs
      - uses: actions/upload-artifact@v5
        with: { name: npm, path: tarballs, if-no-files-found: error }

  try-npm:
    needs: npm
    strategy:
      matrix: *platforms
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v6
        with: { node-version: 20 }
      - uses: actions/download-artifact@v6
        with: { name: npm, path: tarballs }
      - run: |
          npm install --offline ./tarballs/promptplan-[0-9]*.tgz ./tarballs/promptplan-"$PLATFORM"-*.tgz
          npx --no promptplan render prompts/quickstart review --allow-exec

  publish:
    if: github.event_name == 'push'
    needs: [native, wheel, try-npm]
    runs-on: ubuntu-24.04
    # Both registries are to trust this environment, so that no token is stored.
    environment: release
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/setup-node@v6
        with: { node-version: 24 }
      - uses: actions/download-artifact@v6
        with: { pattern: command-*, merge-multiple: true, path: commands }
      - uses: actions/download-artifact@v6
        with: { pattern: wheel-*, merge-multiple: true, path: wheels }
      - uses: actions/download-artifact@v6
        with: { name: npm, path: tarballs }
      - name: Check that the packages have the tag's version
        run: ls wheels/promptplan-"${GITHUB_REF_NAME#v}"-*.whl tarballs/promptplan-"${GITHUB_REF_NAME#v}".tgz
      - uses: pypa/gh-action-pypi-publish@release/v1
        with: { packages-dir: wheels }
      - name: Publish the addons, and then the package that depends on them
        run: for tarball in ./tarballs/promptplan-[a-z]*.tgz ./tarballs/promptplan-[0-9]*.tgz; do npm publish "$tarball"; done
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes commands/*
        env:
          GH_TOKEN: ${{ github.token }}
