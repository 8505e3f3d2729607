"""From frames to boxes: crops, a target's life and the Tracker."""
