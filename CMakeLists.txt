# The ROS package: cargo builds the binaries, and `trt_detector setup` installs their libraries.
cmake_minimum_required(VERSION 3.16)
project(trt_detector NONE)

option(TRT_DETECTOR_SETUP "Run `trt_detector setup` on installing, which may download libraries" ON)
set(TRT_DETECTOR_TARGET_DIR "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "cargo's target folder")

find_package(ament_cmake_core REQUIRED)
find_program(CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT CARGO)
  message(FATAL_ERROR "There is no cargo. Install Rust with rustup, and build again.")
endif()

# r2r is generated anew whenever CMAKE_PREFIX_PATH changes, and needs only AMENT_PREFIX_PATH.
# make's own variables would hand cargo a job server that it cannot reach.
add_custom_target(binaries ALL
  COMMAND "${CMAKE_COMMAND}" -E env --unset=CMAKE_PREFIX_PATH --unset=MAKEFLAGS --unset=MFLAGS
    "${CARGO}" build --release --locked --features ros --target-dir "${TRT_DETECTOR_TARGET_DIR}"
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

# The binaries find their libraries from their own path, so they are copied even under
# --symlink-install, which leaves install(CODE) alone.
install(CODE "set(built \"${TRT_DETECTOR_TARGET_DIR}/release\")")
install(CODE [[
  set(prefix "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
  file(INSTALL "${built}/trt_detector" "${built}/detector_node" "${built}/camera_player"
    DESTINATION "${CMAKE_INSTALL_PREFIX}/lib/trt_detector" USE_SOURCE_PERMISSIONS)
  file(MAKE_DIRECTORY "${prefix}/bin")
  file(CREATE_LINK ../lib/trt_detector/trt_detector "${prefix}/bin/trt_detector" SYMBOLIC)
]])
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)

ament_package()

if(TRT_DETECTOR_SETUP)
  install(CODE [[
    unset(ENV{TRT_DETECTOR_HOME})
    execute_process(COMMAND "${prefix}/lib/trt_detector/trt_detector" setup RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR "`trt_detector setup` failed. To build without it, and run it later, "
        "give colcon: --cmake-args -DTRT_DETECTOR_SETUP=OFF")
    endif()
  ]])
endif()
