# Generates one message package that has no wheel, for the ROS 2 that scripts/setup installs from wheels.
# scripts/PACKAGE/msg holds the types of it that we use. type_hashes.txt holds the hashes of the
# upstream types, which set-up compares with these.
cmake_minimum_required(VERSION 3.16)
project(${PACKAGE})

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
foreach(dependency ${DEPENDENCIES})
  find_package(${dependency} REQUIRED)
endforeach()

file(GLOB messages RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES ${DEPENDENCIES})

ament_export_dependencies(rosidl_default_runtime)
ament_package()
