#!/usr/bin/env bash
# Builds target/tensorscope-VERSION-windows-x86_64.zip in Git Bash. It needs 7z.
set -euo pipefail
cd "$(dirname "$0")/.."
# With the C runtime linked in, the executable needs no installer.
RUSTFLAGS="-C target-feature=+crt-static" cargo build --locked --release

version=$(target/release/tensorscope.exe --version | cut -d' ' -f2)
folder=tensorscope-$version-windows-x86_64
rm -rf "target/$folder" "target/$folder.zip"
mkdir "target/$folder"
cp -R target/release/tensorscope.exe README.md docs screenshots "target/$folder"
cat LICENSE assets/fonts/*-LICENSE.txt >"target/$folder/LICENSE.txt"
cd target
7z a "$folder.zip" "$folder"
