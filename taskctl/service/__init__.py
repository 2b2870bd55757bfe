"""`taskctl up`, which keeps this host's processes running, and the systemd unit that runs it."""
