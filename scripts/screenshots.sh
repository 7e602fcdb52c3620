#!/usr/bin/env bash
# Retakes every picture in screenshots/ from the real window, on a display of its own.
# Usage: scripts/screenshots.sh EXECUTABLE [MOBILENET_V2.tflite]
# Needs Linux, Xvfb, xdotool and ImageMagick. Without a model, a built-in sample takes its place.
set -euo pipefail

if (($# < 1 || $# > 2)); then
    echo "usage: $0 EXECUTABLE [MOBILENET_V2.tflite]" >&2
    exit 2
fi
executable=$(realpath "$1")
root=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
server='' app='' window=''

if (($# == 2)); then
    model=("$(realpath "$2")") convolution=block_2_expand_relu
else
    model=(--sample shapes-float) convolution=block2/Relu6
fi

end_process() {
    if [[ -n $1 ]]; then
        kill "$1" 2>/dev/null || true
        wait "$1" 2>/dev/null || true
    fi
}

clean_up() {
    end_process "$app"
    end_process "$server"
    rm -rf "$scratch"
}
trap clean_up EXIT

# Repeats a command until it succeeds, for a minute at most.
await() {
    for _ in {1..300}; do
        if "$@"; then return; fi
        sleep 0.2
    done
    echo "gave up waiting for: $*" >&2
    exit 1
}

# The frames that the window has logged, and the clock ticks that its threads have used.
activity() {
    wc -l <"$scratch/timings"
    cut -d ' ' -f 14 "/proc/$app/stat"
}

is_idle() {
    local before
    before=$(activity)
    sleep 1
    [[ $before == "$(activity)" ]]
}

# open_window THEME DOCK_HEIGHT ARGUMENT...
open_window() {
    end_process "$app"
    mkdir -p "$scratch/tensorscope"
    printf '{"version": 1, "theme": "%s", "window_size": [1440, 900], "dock": {"open": false, "size": %s}}' \
        "$1" "$2" >"$scratch/tensorscope/settings.json"
    : >"$scratch/timings"
    XDG_CONFIG_HOME=$scratch XDG_RUNTIME_DIR=$scratch "$executable" "${@:3}" --timings "$scratch/timings" &
    app=$!
    await grep -q graph_drawn "$scratch/timings"
    window=$(xdotool search --sync --onlyvisible --pid "$app")
    xdotool mousemove 0 0 windowfocus --sync "$window"
    await is_idle
}

press() {
    for key; do
        xdotool key "$key"
        await is_idle
    done
}

# enter KEYS TEXT: types into the field that the keys open.
enter() {
    press "$1"
    xdotool type "$2"
    await is_idle
    press Return
}

take() {
    import -window "$window" -strip -define png:compression-level=9 "$root/screenshots/$1.png"
    echo "screenshots/$1.png"
}

Xvfb -displayfd 1 -screen 0 1600x1000x24 -nolisten tcp -noreset >"$scratch/display" 2>/dev/null &
server=$!
await test -s "$scratch/display"
DISPLAY=:$(<"$scratch/display")
export DISPLAY
mkdir -p "$root/screenshots"
convert -size 224x224 gradient:skyblue-navy -fill gold -draw 'circle 70,70 70,24' \
    -fill crimson -draw 'polygon 150,60 215,200 70,190' "$scratch/shapes.png"

# A run gives the closed layers their times, and the search opens one of them.
open_window light 340 --sample transformer
press F5 ctrl+j
enter ctrl+f layers.1.mlp.up
press BackSpace BackSpace Escape minus minus
take overview

open_window light 340 "${model[@]}"
enter ctrl+f "$convolution"
enter ctrl+l "$scratch/shapes.png"
press r
take run

open_window light 300 --sample text
enter ctrl+f lookup/vocabulary
press F5 ctrl+2
take strings

open_window light 420 --sample shapes-int8
enter ctrl+f block3/Relu6
press ctrl+2
take quantized-filter

open_window dark 420 --sample shapes-float
enter ctrl+f block1/Relu6
press r
take activation

open_window light 340 --sample shapes-faulty
take compare
