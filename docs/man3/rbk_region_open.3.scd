rbk_region_open(3) "rdmabroker"

# NAME

rbk_region_open, rbk_region_open_or_create, rbk_region_delete - use named regions, and keep them across restarts

# SYNOPSIS

@synopsis

# DESCRIPTION

*rbk_region_open*() maps a named region of your domain. With _owner_ in _opts_
it maps one that another domain has shared with yours. It refuses the options
that are for creating a region. Release the result with
*rbk_region_release*(3).

*rbk_region_open_or_create*() opens the kept region of that name, and creates
it if there is none. A region that exists has the same bytes and address as
before, and is not pinned again. If it has another length, access or page size,
the call fails with *mismatch* and leaves the region alone. If a holder of the
region has died, the daemon destroys that holder's QPs before the call returns,
so its peers write no more.

*rbk_region_query*(3) tells a program what it has found:

```
struct rbk_region_info info = RBK_INIT(rbk_region_info);

rbk_region_open_or_create(session, "cache", length, access, NULL, &mr);
rbk_region_query(mr, &info);
if (info.flags & RBK_REGION_CREATED)
        fill(mr->addr);
else if (info.flags & RBK_REGION_UNCLEAN)
        repair(mr->addr);
```

*rbk_region_delete*() ends a named region and frees its memory. It fails with
*in-use* while a session holds the region.

## Options

*rbk_region_create*(3) lists all options. These matter when you open a region:

*RBK_REGION_EXCLUSIVE*
	No other session of the domain may hold the region while you do. If one
	holds it already, the call fails with *in-use* and names it.

*RBK_REGION_SAME_ADDRESS*
	Every process maps a region at the same address, so pointers that you store
	in it stay valid. If that address is taken, the library normally maps the
	region elsewhere. With this flag the call fails with *address-taken*.

*RBK_REGION_READ_ONLY*
	With *rbk_region_open*(), the mapping cannot be written. The keys and the fd
	are the usual ones, so the device and peers can still write. If a process
	holds a region both read-only and writable, the later mapping is at another
	address.

*RBK_REGION_NO_KEYS*
	With *rbk_region_open*(), you get only the mapping, and need no device.
	_mr->context_ and _mr->pd_ are NULL. If you add *RBK_REGION_READ_ONLY*, you
	and an exclusive holder do not keep each other out. *rdmabrokerctl dump*
	works this way.

*RBK_REGION_DMABUF*
	With *rbk_region_open*(), the region is a dma-buf, and is not mapped; see
	*rbk_region_import_dmabuf*(3). If you give this flag for another region, or
	leave it out for a dma-buf, the call fails with *mismatch*.

*RBK_REGION_FRESH_RKEY*
	The region gets new keys and a new generation, which shuts out peers that
	have the old rkey. The daemon pins it again. Nobody in the domain may hold
	it at the time.

_linger_ms_
	The daemon deletes a kept region once nobody in the domain has held it for
	this long. Each *rbk_region_open_or_create*() sets the time anew.

## The unclean flag

The daemon sets *RBK_REGION_UNCLEAN* when a holder ends without
*rbk_region_release*(3) or *rbk_close*(3), as in a crash. It clears the flag
when a holder ends properly. A read-only holder, such as *rdmabrokerctl dump*,
does neither. A writer in another domain can set the flag, and never clears it.
*rdmabrokerctl load* sets it if it fails part of the way, and clears it if it
succeeds in the region's own domain.

## The rkey

No peer can reach a kept region while nobody holds it. The next session that
opens it gets the keys that it had before, and a second holder at the same time
gets keys of its own. On siw, and on rxe before Linux 6.5, open your kept
regions before you connect a QP, or they may get new keys. _library.md_ has the
details under "Getting the rkey back".

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_region_create*(3), *rbk_region_share*(3),
*rbk_descriptor_check*(3), *rdmabroker-keeper*(8)
