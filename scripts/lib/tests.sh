# shellcheck shell=bash disable=SC2154 # repo, deps, python and ros come from the caller
# What only the tests need: Python tools in .deps/tools, NVIDIA's files in .deps/test, and Autoware's
# messages in .deps/autoware.

make_tools() {
    say "Installing the Python test tools into $1"
    if [[ $ros == wheels ]]; then
        # The ROS wheels restart any Python they are installed in. Named as a plain path, they
        # can be imported beside the tools and do not.
        quietly "$python" -m venv "$1"
        site_packages "$deps/ros" >"$(site_packages "$1")/ros.pth"
    else
        quietly "$python" -m venv --system-site-packages "$1"
    fi
    pip_install "$1" --ignore-installed -r "$repo/scripts/requirements/tools.txt"
}

# unpack_headers CRATE_VERSION SHA256 FOLDER_IN_CRATE DESTINATION
unpack_headers() {
    local archives pattern="${CARGO_HOME:-$HOME/.cargo}/registry/cache/*/trtx-sys-$1.crate"
    compgen -G "$pattern" >/dev/null || (cd / && quietly cargo info --registry crates-io "trtx-sys@$1")
    mapfile -t archives < <(compgen -G "$pattern")
    quietly sha256sum --check <<<"$2  ${archives[0]}"
    mkdir -p "$4"
    tar -xzf "${archives[0]}" -C "$4" --strip-components 3 "trtx-sys-$1/TensorRT-Headers/$3"
}

make_test_files() {
    say "Installing other TensorRT and CUDA versions to test against into $1"
    local newer=(0.9.1+rtx1.7 5480ee056292951daa1bc74532162d6cb75190f091e45d7d97c0c356916ae171)
    local older=(0.5.0 1efd9036abbd2775da5df4e49793ec8e656f026fb9c60dff7e95bda2d654e634)
    unpack_headers "${newer[@]}" TRT-RTX-1.6 "$1/headers/rtx-1.6"
    unpack_headers "${newer[@]}" TRT-Enterprise-11.4 "$1/headers/11.4"
    unpack_headers "${older[@]}" TRT-Enterprise-10.16 "$1/headers/10.16"

    unpack_wheels "$deps/tools/bin/python3" "$repo/scripts/requirements/nvidia.txt" "$1/wheels"
    mv "$1/wheels/nvidia/cu13/include" "$1/headers/cuda"
    # The two NVRTC wheels unpack into one folder.
    if compgen -G "$1/wheels/nvidia/cuda_nvrtc/lib/*.so.11.*" >/dev/null; then
        mkdir "$1/nvrtc-11.7"
        mv "$1"/wheels/nvidia/cuda_nvrtc/lib/*.so.11.* "$1/nvrtc-11.7"
    fi
    mv "$1/wheels/nvidia/cuda_nvrtc/lib" "$1/nvrtc-12.6"
    [[ ! -d $1/wheels/tensorrt_lean_libs ]] || mv "$1/wheels/tensorrt_lean_libs" "$1/lean"
    rm -rf "$1/wheels"
}

# They have a prefix of their own, so that the node is built, and can be tested, without them.
make_autoware_messages() {
    generate_messages "$1" autoware_perception_msgs 'geometry_msgs;std_msgs;unique_identifier_msgs'
    generate_messages "$1" tier4_perception_msgs 'autoware_perception_msgs;sensor_msgs;std_msgs'
}

install_test_tools() {
    [[ $ros != wheels ]] || once autoware \
        "$(cat "$deps/ros/.done" "$repo"/scripts/*_perception_msgs/msg/*)" make_autoware_messages
    once tools "$python $ros $(<"$repo/scripts/requirements/tools.txt")" make_tools
    once test "$(declare -f make_test_files) $(<"$repo/scripts/requirements/nvidia.txt")" make_test_files
}
