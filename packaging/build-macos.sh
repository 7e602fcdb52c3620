#!/usr/bin/env bash
# Builds target/tensorscope.app and a zip of it, from the given executable or else from a new release build.
# It needs rsvg-convert for the icon. The bundle is signed ad hoc, and not notarized.
set -euo pipefail
executable=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
if [ -z "$executable" ]; then
    cargo build --locked --release
    executable=target/release/tensorscope
fi

version=$("$executable" --version | cut -d' ' -f2)
bundle=target/tensorscope.app
rm -rf "$bundle"
mkdir -p "$bundle"/Contents/{MacOS,Resources}
cp "$executable" "$bundle/Contents/MacOS/tensorscope"
sed "s/VERSION/$version/" packaging/Info.plist >"$bundle/Contents/Info.plist"
cat LICENSE assets/fonts/*-LICENSE.txt >"$bundle/Contents/Resources/LICENSE.txt"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
icons=$scratch/tensorscope.iconset
mkdir "$icons"
for size in 16 32 128 256 512; do
    rsvg-convert --width "$size" assets/icon.svg >"$icons/icon_${size}x$size.png"
    rsvg-convert --width "$((2 * size))" assets/icon.svg >"$icons/icon_${size}x$size@2x.png"
done
iconutil --convert icns --output "$bundle/Contents/Resources/tensorscope.icns" "$icons"

codesign --force --sign - "$bundle"
ditto -c -k --keepParent "$bundle" "target/tensorscope-$version-macos-$(uname -m).zip"
