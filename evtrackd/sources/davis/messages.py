"""What the daemon and its driver's process say to each other.

The driver sends the packets of DV's network stream, and between them its own, under these stream numbers.
"""

OPEN = b"o"  # from the daemon: try to open the camera
HEADER, FAILURE, GAP = -1, -2, -3  # an aedat4 header; a sentence; the microseconds that were dropped, in digits
