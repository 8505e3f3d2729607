"""The running service: acquisition, worker, control and publisher."""
