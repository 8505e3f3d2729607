"""The network, a file per part of the paper. `config` and `weights` load without torch."""
