/* A client's dma-buf as a region's memory. Nothing maps it, since GPU memory seldom allows that. */
#pragma once

#include "daemon/memory/memory.h"

/* Fills in all but the fd. `fd` is -1 if the client sent none. It does not block. */
int memory_from_dmabuf(struct memory *memory, int fd, uint64_t offset, uint64_t length,
		       uint32_t access, struct error *error);
/* Checks the address by which work requests are to name the memory's first byte. */
int dmabuf_check_iova(const struct memory *memory, uint64_t iova, struct error *error);
/* Whether its fd reaches nothing but the memory. */
bool dmabuf_is_whole(const struct memory *memory);
