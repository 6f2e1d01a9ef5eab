rbk_last_error(3) "rdmabroker"

# NAME

rbk_last_error, rbk_code_query, rbk_wc_explain - find out why a call or a work request failed

# SYNOPSIS

@synopsis

# DESCRIPTION

*rbk_last_error*() describes the calling thread's latest failure. The result is
valid until that thread's next failure. Print _message_ for people, and branch
on _code_.

```
if (rbk_open(NULL, &session) < 0)
        errx(1, "%s", rbk_last_error()->message);
```

*rbk_code_query*() says what a code means in general, as *rdmabrokerctl
explain* does. Initialise _info_ with *RBK_INIT(rbk_code_info)*. Its strings
are static. Codes count from 0 without gaps.

*rbk_wc_explain*() works out the likely cause of a failed completion, which
itself holds only the standard status. If the request was a read, write or
atomic, pass the descriptor that it used as _remote_. A peer on another host
does not say why it refused an access, and the descriptor lets the library
tell. Otherwise _remote_ may be NULL.

```
struct rbk_explanation why = RBK_INIT(rbk_explanation);

if (wc.status != IBV_WC_SUCCESS &&
    rbk_wc_explain(qp, &wc, &remote, &why) == 0)
        fprintf(stderr, "%s\n", why.message);
```

One failure flushes all later requests of the QP. _first_status_ and
_first_wr_id_ lead back to the request that failed first.

## struct rbk_error

@fields rbk_error

## struct rbk_code_info

@fields rbk_code_info

## struct rbk_explanation

@fields rbk_explanation

# RETURN VALUE

*rbk_last_error*() never returns NULL. The other two return 0 on success, and a
negative errno on failure.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rdmabrokerctl*(1)
