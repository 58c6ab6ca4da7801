<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS with room for whole camera frames in shared memory. Its default segment holds 512 kB, so a
  large frame is cut into fragments that overwrite each other.

  Set it for the process that PUBLISHES the images:
    export FASTRTPS_DEFAULT_PROFILES_FILE=/path/to/fastdds_large_images.xml

  Each such process takes 64 MB of /dev/shm. Docker gives only 64 MB in all unless told otherwise.

  The UDP transport below does not obey ROS_LOCALHOST_ONLY. With that variable, give it
  <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <maxMessageSize>8388608</maxMessageSize>
      <segment_size>67108864</segment_size>
    </transport_descriptor>
    <!-- For discovery, and for subscribers on other machines. -->
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <!-- A subscriber that starts later can miss the first greeting. It then waits for the next one,
           which by default is up to 3 s away. -->
      <builtin>
        <discovery_config>
          <leaseAnnouncement>
            <sec>0</sec>
            <nanosec>500000000</nanosec>
          </leaseAnnouncement>
        </discovery_config>
      </builtin>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
