#!/usr/bin/env bash
# Retakes every picture in screenshots/ from the real window, on a display of its own.
# Usage: scripts/screenshots.sh EXECUTABLE
# Needs Linux, Xvfb, xdotool and ImageMagick.
set -euo pipefail

if (($# != 1)); then
    echo "usage: $0 EXECUTABLE" >&2
    exit 2
fi
executable=$(realpath "$1")
root=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
server='' app='' window=''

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

# click X Y, within the window.
click() {
    xdotool mousemove --window "$window" "$1" "$2"
    await is_idle
    xdotool click 1
    await is_idle
    xdotool mousemove 0 0
    await is_idle
}

# drag FROM_X FROM_Y TO_X TO_Y
drag() {
    xdotool mousemove --window "$window" "$1" "$2" sleep 0.5 mousedown 1 sleep 0.5
    xdotool mousemove --window "$window" "$3" "$4" sleep 0.5 mouseup 1 sleep 0.5 mousemove 0 0
    await is_idle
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

# The second run gives the closed layers their times, without the packing of weights. The search opens one.
open_window light 340 --sample transformer
press F5 F5 ctrl+j
enter ctrl+f encoder.0.mlp.up
press 0 minus
drag 400 500 400 395
take overview

open_window light 420 --sample transformer
press F5 F5 ctrl+6
click 190 507
take tables

open_window light 340 --sample shapes-float
press F5
take run

open_window light 380 --sample shapes-float
press F5
enter ctrl+f block1/Relu6
press ctrl+2
click 1324 262
xdotool type NONE
press Return F5
take change

open_window light 340 --sample loop
enter ctrl+f newton/mean
press F9 F5 F5 F5 F5 F5 ctrl+2
take loop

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

open_window light 380 --sample transformer-int8
click 65 664
take advice
