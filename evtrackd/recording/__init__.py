"""aedat4 files and the files beside them."""
