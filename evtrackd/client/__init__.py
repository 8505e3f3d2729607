"""Clients of a daemon. They need only pyzmq, msgpack and pydantic."""
