from daemons import daemon, own_daemon  # noqa: F401
