rbk_file_find(3) "rdmabroker"

# NAME

rbk_file_find, rbk_file_mark - find or record a file that is stored in a region

# SYNOPSIS

@synopsis

# DESCRIPTION

*rdmabrokerctl load* and *put* store a file in a region, and the daemon records
how long the file is and whether it is finished. These calls let a program read
and write those records. They move no bytes, and do not stop anyone from
writing to the region.

A file lies at the start of its _room_. That is the whole region, or the _room_
bytes from _offset_.

*rbk_file_find*() fills _info_ for a room. Initialise _info_ with
*RBK_INIT(rbk_file_info)*. Call it before you read the file, and again
afterwards. If _version_ has changed, someone wrote while you were reading.

*rbk_file_mark*() records one step of storing a file:

. Choose a new _ticket_, and mark *RBK_FILE_RESERVE* with the length that you
  will write. Repeat this to write further. The call fails with *in-use* while
  someone else is writing a file there.
. Write the bytes. If _earlier_length_ is not NULL, it has got the length of the
  file that you are replacing. Zero what is left of that file.
. Mark *RBK_FILE_FINISH* with the file's length and the digest.

The digest is a checksum of the rest of the room, by which a reader notices
that something was written beyond the file. _protocol.md_ defines it.

## struct rbk_file_info

@fields rbk_file_info

## struct rbk_file_mark

@fields rbk_file_mark

## enum rbk_file_step

@fields rbk_file_step

# RETURN VALUE

These calls return 0 on success. On failure they return a negative errno, and
*rbk_last_error*(3) gives the cause.

# ERRORS

@errors

# SEE ALSO

*librdmabroker*(3), *rbk_region_open*(3), *rdmabrokerctl*(1)
