rdmabrokerd(8) "rdmabroker"

# NAME

rdmabrokerd - register memory and connect queue pairs for a host's RDMA programs

# SYNOPSIS

*rdmabrokerd* [_OPTION_]...

# DESCRIPTION

*rdmabrokerd* owns the host's RDMA contexts and protection domains. Programs
that use *librdmabroker*(3) ask it for registered buffers and connected queue
pairs, and so need neither device access nor a memlock limit. It enforces
the policy in *rdmabroker.conf*(5).

It stays in the foreground, and logs to standard error or to the journal. It
needs no root if it can write its runtime directory, can open
_/dev/infiniband/\*_, and has a memlock limit that covers all regions.

Under systemd it is _rdmabroker.service_, runs as the user _rdmabroker_, and
takes its sockets from socket units. Members of the group _rdmabroker_ may
connect.

*rdmabroker-keeper*(8) holds a copy of its regions and sessions, so they survive
a restart or a crash. Kept regions and created domains also survive a stop.
If no keeper runs in the
runtime directory, the daemon starts the one that is installed beside it, or
else the one on the PATH.

# OPTIONS

*--device* _NAME_
	Serve this device, given as _NAME_ or _NAME_:_PORT_. May be repeated.
	By default the daemon serves the *devices* in the policy's *[broker]*, or
	else every usable device. The built-in device *local* needs no RDMA,
	reaches this host only, and is served only when it is named.

*--runtime-dir* _DIR_
	Make the sockets in _DIR_. The default is _/run/rdmabroker_.

*--datapath* *auto*|*direct*|*relay*
	With *direct*, clients post to the device themselves; Soft-RoCE and mlx5
	offer this. With *relay*, a thread of the daemon checks and posts each
	request. *auto*, the default, takes direct once the device has passed a
	self-test: a write, a read and a send to itself. Otherwise it takes the relay,
	and the log, *rdmabrokerctl status* and *doctor* say why. The test is
	repeated after a reload, and when the port or its addresses change. On mlx5
	*auto* takes direct only on x86-64. A *datapath* in the section of a user
	or domain overrides this option.

*--config* _FILE_
	Read the policy from _FILE_, which must exist. Without this option the
	daemon reads _/etc/rdmabroker.conf_, which may be missing. It then reads
	the drop-in files _FILE.d/\*.conf_.

*--check-config* [_FILE_]
	Report each error in the configuration with its file and line, and
	exit. If there is none, list the files in the order of reading.

*--wait-for-devices*
	Start even if a device is missing, and serve it when it appears.

*--wait-for-keeper*
	Never start a keeper, and wait at the start until one listens. Use this
	where the keeper has a container of its own.

*--term-restarts*
	Take SIGTERM as SIGUSR2. Use this under a manager such as Kubernetes, which
	ends the old daemon of an update with SIGTERM. SIGINT still stops it.

*--help*
	Print a summary of the options.

*--version*
	Print the version.

# SIGNALS

*SIGHUP*
	Read the configuration again. If it has an error, the old policy stays
	in force. A lowered quota takes nothing away from a client.

*SIGTERM*, *SIGINT*
	End every session and connection, and exit. Kept regions and created domains
	stay with the keeper.

*SIGUSR2*
	Exit at once, and leave everything with the keeper for the next daemon.
	*systemctl restart* sends it.

# EXIT STATUS

0 after an orderly stop or a check that found no error, 1 for a failure, and
2 for wrong usage.

# FILES

_/etc/rdmabroker.conf_, _/etc/rdmabroker.conf.d/\*.conf_
	The policy.

_/run/rdmabroker/broker.sock_
	The socket for clients. Its mode, 0660, admits the daemon's user and the
	group *rdmabroker*. If there is no such group, or a daemon that is not root
	is not in it, the mode is 0600.

_/run/rdmabroker/control.sock_
	The socket for administrators. Whoever can open it can see and end the
	objects of every domain.

_/run/rdmabroker/monitor.sock_
	The read-only socket. It shows every domain and no keys. It admits the group
	*rdmabroker-monitor*, in the way that _broker.sock_ admits its group.

_/run/rdmabroker/keeper.sock_
	The keeper's socket, for the daemon's user alone.

_/run/rdmabroker/rdmabrokerd.lock_
	Keeps a second daemon out of the directory.

# SEE ALSO

*rdmabrokerctl*(1), *librdmabroker*(3), *rdmabroker.conf*(5),
*rdmabroker-keeper*(8), *rdma*(8)

_concepts.md_, _operating.md_ and _trust.md_ in _/usr/share/doc/rdmabroker_.
