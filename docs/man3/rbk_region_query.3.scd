rbk_region_query(3) "rdmabroker"

# NAME

rbk_region_query, rbk_region_format, rbk_region_fd - read a region's attributes

# SYNOPSIS

@synopsis

# DESCRIPTION

*rbk_region_query*() fills _info_ with the region's attributes. Initialise
_info_ with *RBK_INIT(rbk_region_info)*.

*rbk_region_format*() writes one line about the region into _text_, for people
to read. The line has the rkey, so keep it out of logs that others can read.

*rbk_region_fd*() stores a new fd for the region's memfd or dma-buf in _fd_. It
is close-on-exec, and you must close it.

## struct rbk_region_info

*rbk_region_create*(3) lists the flags. *RBK_REGION_FRESH_RKEY* and
*RBK_REGION_PROGRESS* are never set here.

@fields rbk_region_info

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_region_create*(3), *rbk_region_open*(3),
*rbk_region_describe*(3)
