"""The operator's web page: a client of the daemon like any other."""
