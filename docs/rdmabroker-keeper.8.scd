rdmabroker-keeper(8) "rdmabroker"

# NAME

rdmabroker-keeper - hold the regions and sessions of rdmabrokerd while it restarts

# SYNOPSIS

*rdmabroker-keeper* [_OPTION_]...

# DESCRIPTION

*rdmabroker-keeper* holds a copy of the file descriptors of *rdmabrokerd*(8):
its regions, its clients' sockets, its direct contexts and connections, and its
record of them. The next daemon takes them over after a restart or a crash.
After a stop, the keeper holds only the kept regions and the created domains.

Nothing is lost if only one of the two programs ends, since a running daemon
gives everything to the next keeper. If both end, the kept regions and created
domains are gone.

If a window's lifetime runs out on a direct path while the daemon is dead or
suspended, the keeper ends the window. The keeper never reads from a client.

You seldom need to run it. Under systemd it is _rdmabroker-keeper.service_, and
a daemon that finds no keeper starts one. Run it yourself to give it a container
of its own, and give the daemon *--wait-for-keeper*. Both must run as one user.

# OPTIONS

*--runtime-dir* _DIR_
	The daemon's runtime directory, in which the keeper listens on
	_keeper.sock_. The default is _/run/rdmabroker_.

*--socket-on-stdin*
	Use standard input as that socket. It must be listening already.

*--transient*
	Exit when there is no daemon and nothing to hold, or when _DIR_ is removed.
	The daemon gives this option to a keeper that it starts.

*--help*
	Print a summary of the options.

*--version*
	Print the version.

# SIGNALS

*SIGTERM*, *SIGINT*
	Exit. If no daemon runs, this ends every window that has a deadline, gives
	back the memory of the kept regions, and logs how much that is.

*SIGUSR2*
	Leave everything queued on the listening socket for the next keeper, and
	exit. *systemctl restart* sends it. It is ignored without
	*--socket-on-stdin*, and with *--transient*.

# EXIT STATUS

0 after an orderly stop, 1 for a failure, and 2 for wrong usage.

# SEE ALSO

*rdmabrokerd*(8), *rdmabrokerctl*(1)

_operating.md_ in _/usr/share/doc/rdmabroker_.
