# shellcheck shell=bash disable=SC2154 # deps and ros come from the caller
# Writes .deps/env.sh.

# Prints the lines that put a list of folders at the front of a search path, in their order.
prepend() {
    local folders i
    IFS=: read -ra folders <<<"$2"
    for ((i = ${#folders[@]} - 1; i >= 0; i--)); do
        [[ -z ${folders[i]} ]] || printf '_trt_detector_prepend %s %q\n' "$1" "${folders[i]}"
    done
}

ros_environment() {
    local name
    if [[ $ros == wheels ]]; then
        echo 'export ROS_DISTRO=jazzy ROS_VERSION=2 ROS_PYTHON_VERSION=3'
        prepend AMENT_PREFIX_PATH "$deps/ros"
        prepend LD_LIBRARY_PATH "$deps/ros/lib"
        prepend PATH "$deps/ros/bin"
        if [[ -f $deps/autoware/.done ]]; then
            prepend LD_LIBRARY_PATH "$deps/autoware/lib"
            prepend PYTHONPATH "$(echo "$deps"/autoware/lib/python*/site-packages)"
        fi
    else
        printf 'export ROS_DISTRO=%q ROS_VERSION=2 ROS_PYTHON_VERSION=3\n' "$ROS_DISTRO"
        for name in AMENT_PREFIX_PATH CMAKE_PREFIX_PATH LD_LIBRARY_PATH PYTHONPATH; do
            prepend "$name" "${!name:-}"
        done
        prepend PATH "$(dirname "$python"):${AMENT_PREFIX_PATH##*:}/bin"
    fi
}

write_environment() {
    {
        cat <<'END'
# Written by scripts/setup. Source it for ROS, the run-time libraries and the test tools.
_trt_detector_prepend() {
    eval "case :\${$1:-}: in *:\"\$2\":*) ;; *) export $1=\"\$2\${$1:+:\$$1}\" ;; esac"
}
END
        prepend PATH "$(dirname "$(command -v cargo)")"
        ros_environment
        prepend PATH "$deps/tools/bin"
        printf 'export TRT_DETECTOR_HOME=%q\n' "$deps/runtime"
        printf 'export TRT_DETECTOR_TEST_DEPS=%q\n' "$deps/test"
        echo 'unset -f _trt_detector_prepend'
    } >"$deps/env.sh.new"
    mv "$deps/env.sh.new" "$deps/env.sh"
}
