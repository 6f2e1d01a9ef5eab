/*
 * What get and put say to serve, as docs/protocol.md describes. Each request is a send with one
 * number, and so is its answer.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "rdmabroker.h"

/* All of the private data of a connect, and what follows the descriptor in its accept. */
#define FILE_GREETING "RBF1"
#define FILE_GREETING_SIZE (sizeof(FILE_GREETING) - 1)

enum file_request {
	FILE_FIND = 1,	  /* 1 for the whole room -> how much to read */
	FILE_CHECK = 2,	  /* after the reads */
	FILE_RESERVE = 3, /* how far it will write -> the earlier file's length */
	FILE_FINISH = 4,  /* the file's length */
	FILE_ALIVE = 5,	  /* between those two */
};

/* How often put sends FILE_ALIVE, and the least silence for which serve may drop it. */
#define FILE_ALIVE_MS 500
#define FILE_SILENCE_MIN_MS 3000

/* Big-endian. */
struct file_message {
	uint32_t kind; /* enum file_request; in an answer, enum rbk_code */
	uint32_t zero;
	uint64_t number;
};

struct file_mailbox {
	struct file_message in;
	struct file_message out;
};

static inline bool has_file_greeting(const struct rbk_private_data *data, size_t offset)
{
	return data->length >= offset + FILE_GREETING_SIZE &&
	       memcmp(data->bytes + offset, FILE_GREETING, FILE_GREETING_SIZE) == 0;
}
