"""Events, the ring that holds them, and the frames binned from them."""
