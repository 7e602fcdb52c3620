#!/usr/bin/env bash
# Builds target/tensorscope_VERSION_ARCH.deb, from the given executable or else from a new release build.
set -euo pipefail
executable=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
if [ -z "$executable" ]; then
    cargo build --locked --release
    executable=target/release/tensorscope
fi

umask 022
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"
share=$root/usr/share
mkdir -p target "$root/DEBIAN" "$share"/{man/man1,bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d}

install -Ds "$executable" "$root/usr/bin/tensorscope"
install -Dm644 -t "$share/applications" packaging/tensorscope.desktop
install -Dm644 packaging/tensorscope-mime.xml "$share/mime/packages/tensorscope.xml"
install -Dm644 assets/icon.svg "$share/icons/hicolor/scalable/apps/tensorscope.svg"
install -Dm644 -t "$share/doc/tensorscope" docs/*.md
cat LICENSE assets/fonts/*-LICENSE.txt >"$share/doc/tensorscope/copyright"
"$executable" manual "$share/man/man1"
gzip -9n "$share"/man/man1/*
"$executable" completions bash >"$share/bash-completion/completions/tensorscope"
"$executable" completions zsh >"$share/zsh/vendor-completions/_tensorscope"
"$executable" completions fish >"$share/fish/vendor_completions.d/tensorscope.fish"

version=$("$executable" --version | cut -d' ' -f2)
architecture=$(dpkg --print-architecture)
libc=$(objdump -T "$executable" | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n1 | cut -d_ -f2)
# The window loads its libraries at run time, so they are listed here rather than found by the linker.
cat >"$root/DEBIAN/control" <<CONTROL
Package: tensorscope
Version: $version
Architecture: $architecture
Maintainer: ${MAINTAINER:-The tensorscope authors}
Section: devel
Priority: optional
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: libc6 (>= $libc), libgcc-s1, libxkbcommon-x11-0, libx11-xcb1, libxcursor1, libxi6, libvulkan1 | libegl1
Recommends: mesa-vulkan-drivers | libgl1-mesa-dri, xdg-desktop-portal | zenity
Suggests: fonts-noto-cjk
Description: inspector for TensorFlow, MLIR, tflite and ONNX models
 Draws a model's graph, shows its attributes and tensors, runs any part of it
 on the CPU, and finds the operation at which a conversion went wrong.
CONTROL
dpkg-deb --root-owner-group --build "$root" "target/tensorscope_${version}_$architecture.deb"
