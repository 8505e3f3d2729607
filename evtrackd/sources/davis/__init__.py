"""A DAVIS on USB, through dv-processing in a process of its own. No physical camera has been tried."""
