# shellcheck shell=bash
# What the scripts share: the project's folders, messages, and steps that run once.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
deps=$repo/.deps
# shellcheck disable=SC2034 # for the scripts
binaries=${CARGO_TARGET_DIR:-$repo/target}/release
script=$(realpath "$0")

say() { printf '==> %s\n' "$*" >&2; }

fail() {
    printf 'error: %s\n' "$1" >&2
    shift
    (($# == 0)) || printf '  %s\n' "$@" >&2
    exit 1
}

# usage ARGUMENT...: prints the comment that opens the script. An error, unless help was asked for.
usage() {
    local text
    text=$(sed -n '2,/^[^#]/s/^# \?//p' "$script")
    [[ $* != -h && $* != --help ]] || { echo "$text" && exit 0; }
    printf 'error: unexpected arguments: %s\n\n%s\n' "$*" "$text" >&2
    exit 2
}

have() { command -v "$1" >/dev/null; }

# once FOLDER KEY FUNCTION: makes .deps/FOLDER anew, unless it was finished with the same KEY.
# The key is written last, so an interrupted step starts again. Folders hold absolute paths, so
# a tree that has moved starts again too.
once() {
    local folder=$deps/$1 key
    key=$(sha256sum <<<"$deps $2")
    [[ -f $folder/.done && $(<"$folder/.done") == "$key" ]] && return
    rm -rf "$folder"
    mkdir -p "$folder"
    "$3" "$folder"
    echo "$key" >"$folder/.done"
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || fail "this command failed: $*" "$output"
}

# build_quietly ARGUMENT...: `cargo build` in one line, which on a terminal counts the crates.
# The rest of cargo's output is shown only if it fails.
build_quietly() {
    local title='==> Building (the first time takes some minutes)' line crates=0 others=()
    printf '%s' "$title" >&2
    while IFS= read -r line; do
        if [[ $line =~ ^\ +Compiling\ ([^ ]+) ]]; then
            [[ ! -t 2 ]] || printf '\r%s: crate %d, %.20s\e[K' "$title" $((++crates)) "${BASH_REMATCH[1]}" >&2
        elif [[ ! $line =~ ^\ +Download(ing|ed)\  ]]; then
            others+=("$line")
        fi
    done < <(cargo build --color never "$@" 2>&1)
    echo >&2
    wait $! || fail "the build failed" "${others[@]}"
}

site_packages() { "$1/bin/python3" -c 'import sysconfig; print(sysconfig.get_path("platlib"))'; }

pip_install() {
    quietly "$1/bin/python3" -m pip install --no-input --no-compile --prefer-binary "${@:2}"
}

# unpack_wheels PYTHON LIST FOLDER: the files of the wheels in LIST, which gives their hashes.
# None of their code is run, so one build serves whichever Python is here.
unpack_wheels() {
    local wheel
    quietly "$1" -m pip download --no-input --no-deps --only-binary=:all: --require-hashes \
        --python-version 3.12 --platform "manylinux_2_28_$(uname -m)" \
        --platform "manylinux2014_$(uname -m)" -r "$2" --dest "$3"
    for wheel in "$3"/*.whl; do
        quietly "$1" -m zipfile --extract "$wheel" "$3"
        rm "$wheel"
    done
}
