rbk_qp_endpoint(3) "rdmabroker"

# NAME

rbk_qp_endpoint, rbk_qp_connect, rbk_endpoint_pack, rbk_endpoint_unpack, rbk_endpoint_format, rbk_endpoint_parse - connect queue pairs without rdma_cm

# SYNOPSIS

@synopsis

# DESCRIPTION

With these calls each side gets the endpoint of its QP, sends it to the other
side by any means, and connects to the endpoint that it receives. They do not
work on iWARP.

```
struct rbk_endpoint mine, theirs;
char text[RBK_ENDPOINT_STRING_SIZE];

rbk_qp_endpoint(qp, NULL, &mine);
rbk_endpoint_format(&mine, text);
swap_with_peer(text); /* by TCP, MPI, a file, ... */
rbk_endpoint_parse(text, &theirs);
rbk_qp_connect(qp, &theirs);
```

Nothing tells one side when the other is ready or gone, so agree on both over
your own channel.

*rbk_qp_endpoint*() fills _endpoint_, and the QP remembers _opts_ for the
connect. *rbk_connect*(3) describes the options. Private data and _timeout_ms_
are refused here. By default the endpoint has a RoCE v2 GID with a routable
address of this host, IPv4 before IPv6.

*rbk_qp_connect*() takes the QP from INIT to RTS, with the smaller of the two
MTUs. *rbk_qp_query*(3) then gives the values that were granted. The QP uses
the GID in its endpoint, even if that has moved to another index since. If the
GID is gone, the call fails with *no-gid*, and you must exchange endpoints
again.

*rbk_endpoint_pack*() and *rbk_endpoint_unpack*() convert an endpoint to and
from *RBK_ENDPOINT_SIZE* (40) bytes. *rbk_endpoint_format*() and
*rbk_endpoint_parse*() convert it to and from one word of text. _protocol.md_
has both formats.

## struct rbk_endpoint

If the peer does not use this library, zero the structure and fill in the
peer's GID, LID, QP number and PSN.

@fields rbk_endpoint

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_qp_create*(3), *rbk_qp_modify*(3), *rbk_device_gid*(3)
