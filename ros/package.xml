<?xml version="1.0"?>
<package format="3">
  <name>evtrackd_ros</name>
  <version>0.4.0</version>
  <description>Publishes the boxes of an evtrackd daemon. It needs evtrackd's light install: pip install ./light</description>
  <maintainer email="evtrackd@example.org">The evtrackd developers</maintainer>
  <license>As evtrackd</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>launch_xml</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>vision_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
