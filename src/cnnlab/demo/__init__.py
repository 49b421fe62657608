"""A sample class, for `cnnlab demo`."""
