#include "lib/session/program.h"

#include <errno.h>
#include <string.h>

#include "proto/containers.h"

static uint32_t arguments_hash;

static uint32_t hash_of(const char *text)
{
	unsigned int hash;

	HASH_VALUE(text, (unsigned int)strlen(text), hash);
	return hash;
}

#ifdef __GLIBC__
/* glibc gives a constructor the arguments of main(), which has not yet changed them. */
__attribute__((constructor)) static void note_arguments(int count, char **arguments)
{
	for (int i = 1; i < count && arguments[i]; i++)
		arguments_hash = arguments_hash * 31 + hash_of(arguments[i]);
}
#endif

uint64_t program_identity(void)
{
	return (uint64_t)hash_of(program_invocation_short_name) << 32 | arguments_hash;
}
