rbk_access_parse(3) "rdmabroker"

# NAME

rbk_access_parse, rbk_access_format - convert access flags from and to text

# SYNOPSIS

@synopsis

# DESCRIPTION

*rbk_access_parse*() reads a list such as "local-write,remote-read" and stores
the flags in _access_. Letter case does not matter, and the names from
_verbs.h_, such as IBV_ACCESS_REMOTE_READ, work too.

*rbk_access_format*() writes such a list into _text_, or "none" if no flag is
set.

## The flags

Regions, windows and QPs take the IBV_ACCESS flags of libibverbs. A peer's
read, write or atomic succeeds only if *both* your QP and your region allow it.
A QP allows none of them by default, so set _access_ in its options on the side
that is read or written. Sends need no flag. *rbk_device_query*(3) tells which
flags a device offers.

*local-write*
	Receives and RDMA reads may land in the region. A QP ignores this flag.

*remote-read*
	Peers may read.

*remote-write*
	Peers may write. A region needs *local-write* with it.

*remote-atomic*
	Peers may use atomics. A region needs *local-write* with it.

*mw-bind*
	The device's own memory windows may be bound to the region. A QP refuses
	this flag, and the next two.

*on-demand*
	The device pages the region in on demand. A device that cannot do so refuses
	the region.

*relaxed-ordering*
	The device may reorder its accesses to the region. This is only a hint.

siw and irdma do not enforce a QP's flags. On those devices only the region's
flags protect it.

# RETURN VALUE

*rbk_access_parse*() returns 0 on success, and a negative errno on failure.
*rbk_access_format*() returns _text_.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_region_create*(3), *rbk_qp_create*(3), *ibv_reg_mr*(3)
