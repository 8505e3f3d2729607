"""A stand-in for a camera's ROS driver, run by ROS's Python. It publishes a pickled list of messages at their pace."""

import pickle
import sys
import time
from array import array
from pathlib import Path

import rclpy
from builtin_interfaces.msg import Time
from dvs_msgs.msg import Event, EventArray
from event_camera_msgs.msg import EventPacket
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image, Imu


def stamp(t_us):
    return Time(sec=t_us // 1_000_000, nanosec=t_us % 1_000_000 * 1000)


def build(kind, t_us, *values):
    if kind == "packet":
        seq, encoding, data = values
        fields = {"seq": seq, "time_base": 1000 * t_us, "encoding": encoding, "events": array("B", data)}
        topic, message = "events", EventPacket(width=346, height=260, **fields)
    elif kind == "array":
        events = [Event(x=x, y=y, ts=stamp(t), polarity=bool(on)) for t, x, y, on in values[0]]
        topic, message = "events", EventArray(width=346, height=260, events=events)
    elif kind == "image":
        topic, message = "image", Image(width=346, height=260, step=346, encoding="mono8", data=array("B", values[0]))
    else:
        topic, message = "imu", Imu()
    message.header.stamp = stamp(t_us)
    return t_us, topic, message


rclpy.init()
node = rclpy.create_node("driver")
messages = [build(*each) for each in pickle.loads(Path(sys.argv[1]).read_bytes())]
quality = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
kinds = {topic: type(message) for _, topic, message in messages}
publishers = {topic: node.create_publisher(kind, f"/camera/{topic}", quality) for topic, kind in kinds.items()}
while not all(each.get_subscription_count() for each in publishers.values()):
    time.sleep(0.02)
time.sleep(0.5)  # the subscriber's side of the match can come later
began_us = time.time_ns() // 1000
print(began_us - messages[0][0], flush=True)  # Unix time less camera time
for t_us, topic, message in messages:
    time.sleep(max(0, began_us + t_us - messages[0][0] - time.time_ns() // 1000) / 1e6)
    publishers[topic].publish(message)
# rclpy.spin can miss a signal for ever: it is woken before the context is shut down, and waits again.
while rclpy.ok():
    time.sleep(0.02)
node.destroy_node()
