name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-latest
    env:
      RUSTUP_TOOLCHAIN: "1.100"
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target aarch64-unknown-linux-gnu
      - run: cargo xtask dist x86_64 aarch64
      - name: Check the wheel against the tag
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          cd "$RUNNER_TEMP/venv"
          bin/pip install --no-index --only-binary :all: --find-links "$GITHUB_WORKSPACE/target/dist" "kerntape==${GITHUB_REF_NAME#v}"
          bin/python -c "import kerntape"
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes-file CHANGELOG.md target/dist/*
        env:
          GH_TOKEN: ${{ github.token }}
