/* Memory to import, and checks of what a peer can do to a region. */
#pragma once

#include "tests/support/pair.h"

/* `seals` holds F_SEAL_ bits. Its first page has the pattern of seed 1. */
int make_memfd(uint64_t size, int seals);
/* Whether the device takes dma-bufs, and the caller can make one. */
bool can_register_udmabuf(void);
/* It takes a userfaultfd of Linux 6.7. */
bool kernel_allows_own_shortcut(void);
/* A dma-buf of zeros. `bytes`, if not NULL, gets a mapping of its memfd. */
int make_udmabuf(uint64_t size, uint8_t **bytes);
struct ibv_mr *import_region(struct rbk_session *session, int fd, uint64_t offset, uint64_t length,
			     uint32_t access);

/*
 * Resets both QPs, drops their completions and connects them again. `b` allows `access`. On iWARP
 * it makes new QPs instead.
 */
void reset_pair(struct pair *pair, uint32_t access);

/* The descriptor, moved on by `offset`. */
const struct rbk_descriptor *at_offset(const struct rbk_descriptor *descriptor, int64_t offset);
/* A write of 8 bytes by `a` at this offset arrives at that offset from `bytes`. */
void assert_write_lands(const struct pair *pair, const struct rbk_descriptor *to, int64_t offset,
			const void *bytes);
/* `a` gets a remote access error, and the pair is reset. */
#define assert_denied(pair, opcode, to) check_denied(HERE, pair, opcode, to)
/* Writes reach the first and the last of `length` bytes, and neither neighbour. */
void assert_exposes_exactly(struct pair *pair, const struct rbk_descriptor *to, const void *bytes,
			    uint64_t length);

/* For files of /sys. */
void write_setting(const char *path, const char *text);

void check_denied(const char *file, int line, struct pair *pair, enum ibv_wr_opcode opcode,
		  const struct rbk_descriptor *to);
