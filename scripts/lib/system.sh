# shellcheck shell=bash disable=SC2154 # python and ros come from the caller
# The programs and system packages that building and testing need.

# Prints the Python to make environments with. A user's ROS was built for the system's own.
choose_python() {
    local candidate candidates=(python3.12 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.12*/bin/python3
        python3.11 python3.13 python3.10)
    [[ $ros == wheels ]] || candidates=(python3 /usr/bin/python3)
    [[ -z ${TRT_DETECTOR_PYTHON:-} ]] || candidates=("$TRT_DETECTOR_PYTHON")
    local program='import os, sys; print(os.path.realpath(sys._base_executable))'
    [[ $ros == wheels ]] || program+='; import rclpy'
    for candidate in "${candidates[@]}"; do
        candidate=$("$candidate" -c "$program" 2>/dev/null) && echo "$candidate" && return
    done
    [[ $ros == wheels ]] || fail "none of these imports your ROS's rclpy: ${candidates[*]}" \
        "name the right Python in TRT_DETECTOR_PYTHON"
    fail "there is no ROS 2 here, and the Jazzy wheels need Python 3.10 to 3.13" \
        "install ROS 2 and source it, or name such a Python in TRT_DETECTOR_PYTHON"
}

require_rust() {
    have cargo || PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    have cargo || fail "there is no cargo" "install Rust with rustup, and run this again"
}

has_libclang() {
    [[ -n ${LIBCLANG_PATH:-} ]] || compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null ||
        compgen -G '/usr/lib*/libclang.so' >/dev/null
}

has_python_headers() {
    [[ -f $("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]]
}

# Prints the Debian names of what is missing, one a line.
missing_packages() {
    local name=${python##*/} package
    have c++ || echo g++
    have make || echo make
    have ffmpeg || echo ffmpeg
    has_libclang || echo libclang-dev
    "$python" -c 'import ensurepip' 2>/dev/null || echo "$name-venv"
    if [[ $ros == wheels ]]; then
        have patchelf || echo patchelf
        has_python_headers || echo "$name-dev"
    else
        "$python" -m pip --version &>/dev/null || echo python3-pip
        for package in tf2 vision visualization; do
            has_ros_package "${package}_msgs" || echo "ros-$ROS_DISTRO-$package-msgs"
        done
    fi
}

missing_test_packages() {
    have git || echo git
    have ip || echo iproute2
    have shellcheck || echo shellcheck
    # Ubuntu's chromium is a snap, which cannot read the tests' files: there the test is skipped.
    have chromium || ! grep -qs '^ID=debian' /etc/os-release || echo chromium
}

install_packages() {
    (($# > 0)) || return 0
    have apt-get || fail "these are missing, by their Debian names: $*" \
        "install them with your package manager, and run this again"
    say "Installing system packages: $*"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300)
    if ((EUID != 0)); then
        have sudo || fail "installing them needs root" "as root, run: apt-get install $*"
        apt=(sudo "${apt[@]}")
    fi
    # One unreachable source fails the update, and need not be one that these packages come from.
    "${apt[@]}" -qq update || true
    quietly "${apt[@]}" install -y --no-install-recommends "$@"
}
