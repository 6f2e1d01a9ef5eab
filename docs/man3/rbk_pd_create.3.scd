rbk_pd_create(3) "rdmabroker"

# NAME

rbk_pd_create, rbk_pd_register, rbk_pd_destroy - keep peers apart with protection domains

# SYNOPSIS

@synopsis

# DESCRIPTION

A protection domain (PD) decides what a peer can reach. The peer of a QP can
use the rkeys of the regions and windows in that QP's PD, and no others. In the
same way, your own requests can use only the lkeys of the QP's PD.

A session has a default PD on each device, and its regions and QPs go there. To
keep peers apart, make a PD for each peer, and give it as _pd_ in the options
of that peer's regions, pools, windows and QP.

*rbk_pd_create*() makes a PD. Its _handle_ is set once it has a region or a QP.

*rbk_pd_register*() registers the region _mr_ in _pd_ as well. _other_ has the
same memory at the same address, with keys that work in _pd_. Send a peer the
descriptor of the *ibv_mr* that is in its own PD, and release each *ibv_mr*
with *rbk_region_release*(3). This is much faster than creating a region, and
the quota *max-pinned* counts the pages once.

*rbk_pd_destroy*() frees a PD. It fails with *in-use* while the session has a
region, pool, window or QP in it.

```
rbk_pd_create(session, NULL, &pd);
rbk_region_create(session, length, access,
                  RBK_OPTS(rbk_region_opts, .pd = pd), &inbox);
rbk_pd_register(pd, catalogue, &keys); /* for every peer to read */
rbk_qp_create(session,
              RBK_OPTS(rbk_qp_opts, .pd = pd, .access = access), &qp);
```

## struct rbk_pd_opts

@fields rbk_pd_opts

## Sharing a PD

Sessions of one domain share a PD if they give it the same name. They then have
the same rkey for a region. To name the default PD, set _pd_name_ for
*rbk_open*(3), or use the environment:

```
RDMABROKER_PD=cache ./writer &
RDMABROKER_PD=cache ./server
```

*rdmabrokerctl pds* lists PDs, and *rdmabrokerctl show* _ID_ says what is in
one.

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_region_create*(3), *rbk_qp_create*(3),
*rbk_window_create*(3)
