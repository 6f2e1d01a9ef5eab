rbk_device_context(3) "rdmabroker"

# NAME

rbk_device_context, rbk_device_list, rbk_context_session, rbk_context_device, rbk_device_attributes, rbk_port_attributes, rbk_port_gids - see devices as verbs does

# SYNOPSIS

@synopsis

# DESCRIPTION

*rbk_device_list*() lists the devices that the session's domain may use, with
the session's default first. It fills up to _capacity_ entries, and sets _count_
to how many there are, at most 256.

*rbk_device_context*() gives the _struct ibv_context_ that the session's objects
on _device_ point to. _device_ may be NULL, for the session's default. The
context ends with the session. *rbk_context_session*() and
*rbk_context_device*() lead back from it to the session and to the device's name.

*rbk_device_attributes*() fills _size_ bytes of _attr_ as
*ibv_query_device_ex*(3) does. The identity of the device is its own. The rest
is cut down to what the session can get:

- Each count, such as _max_qp_, is at most the domain's quota. What the domain
  holds already is not taken off.
- A QP, a CQ and an SRQ of the largest sizes fit in *max-queue-memory* together.
  On the direct path of mlx5, as with its stock provider, a send queue of
  _max_qp_wr_ requests takes only few SGEs and little inline data.
- The flags and limits of features that brokered objects lack are 0, such as
  those of XRC, raw packets, timestamps and device memory. So are those of
  on-demand paging; *rbk_device_query*(3) says whether a region can have it.

*rbk_port_attributes*() reads the present state of the context's port. Each port
of an adapter is a device of its own, so a context has one port, whose number is
_phys_port_cnt_. To *ibv_query_port*(3), the ports before it are down.

*rbk_port_gids*() reads all entries of the GID table that are not empty, in one
request. It sets _count_ as *rbk_device_list*() does. The table ends at index
255, since an address vector can name no later entry.

The device *local* has an active Ethernet port with an MTU of 4096, the GIDs of
::1 and 127.0.0.1, and LID 1. So a program that is given no GID reaches its peer
by the LID.

## The inline calls of verbs.h

*ibv_query_device_ex*(3), *ibv_query_port*(3), *ibv_create_cq_ex*(3) and
*ibv_create_qp_ex*(3) work on the context; see *rbk_qp_create_ex*(3). The other
inline calls that make an object, such as *ibv_alloc_dm*(3), fail with
EOPNOTSUPP.

For two common cases _verbs.h_ calls libibverbs itself, which works only under
*rdmabrokerctl run*: *ibv_create_qp_ex*(3) with a _comp_mask_ of just
*IBV_QP_INIT_ATTR_PD*, and *ibv_create_srq_ex*(3) for a basic SRQ. Use
*rbk_qp_create_ex*(3) and *rbk_srq_create*(3) for those.

## struct rbk_device_entry

@fields rbk_device_entry

# RETURN VALUE

*rbk_context_session*() and *rbk_context_device*() return NULL for a context
that this library did not make, or whose session is closed. The other calls
return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_device_query*(3), *rbk_channel_create*(3), *rbk_qp_create_ex*(3)
