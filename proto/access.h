/* Access flags: their names, and the rules that hold on every device. */
#pragma once

#include "proto/error.h"

#define ACCESS_REMOTE (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define ACCESS_REMOTE_WRITING (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
/* Those for which the pages must be writable. */
#define ACCESS_WRITING (IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE_WRITING | IBV_ACCESS_MW_BIND)
#define ACCESS_RIGHTS (IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE | IBV_ACCESS_MW_BIND)
/* Flags that say how memory is reached, not who may reach it. */
#define ACCESS_MODES (IBV_ACCESS_ON_DEMAND | IBV_ACCESS_RELAXED_ORDERING)

struct access_flag {
	uint32_t bit;
	const char *name;
	const char *meaning;
};

/* Ends with a zero entry. */
extern const struct access_flag access_flags[];

struct access_text {
	char text[RBK_ACCESS_STRING_SIZE];
};

/* "local-write,remote-read", or "none". Use the result in the same statement. */
struct access_text access_format(uint32_t access);
int access_parse(const char *text, uint32_t *access, struct error *error);

int access_check_region(uint32_t access, struct error *error);
/* Local-write means nothing on a QP, and is accepted. */
int access_check_qp(uint32_t access, struct error *error);
