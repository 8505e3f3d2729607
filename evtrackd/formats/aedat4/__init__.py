"""iniVation's aedat4: a container of compressed FlatBuffers packets, in files and on the network."""
