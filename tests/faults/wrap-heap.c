/* The daemon's allocations. uthash's are among them, as it is all macros. */
#include <dirent.h>
#include <protobuf-c/protobuf-c.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/faults/injector.h"

#define ALLOCATOR(type, name, parameters, arguments)                                               \
	WRAP(name);                                                                                \
	type wrapped_##name parameters                                                             \
	{                                                                                          \
		return STRIKES(name, CALL_ALLOCATES, ENOMEM)                                       \
			       ? NULL                                                              \
			       : block_add(real_##name arguments, CALLER);                         \
	}

ALLOCATOR(void *, malloc, (size_t size), (size))
ALLOCATOR(void *, calloc, (size_t count, size_t size), (count, size))
ALLOCATOR(char *, strdup, (const char *text), (text))

WRAP(asprintf);
int wrapped_asprintf(char **text, const char *format, ...)
{
	va_list arguments;

	if (STRIKES(asprintf, CALL_ALLOCATES, ENOMEM))
		return -1;
	va_start(arguments, format);
	int length = vasprintf(text, format, arguments);
	va_end(arguments);
	if (length >= 0)
		block_add(*text, CALLER);
	return length;
}

WRAP(scandir);
int wrapped_scandir(const char *path, struct dirent ***entries, int (*wants)(const struct dirent *),
		    int (*compare)(const struct dirent **, const struct dirent **))
{
	if (STRIKES(scandir, CALL_SYSTEM, EMFILE))
		return -1;

	int count = real_scandir(path, entries, wants, compare);
	for (int i = 0; i < count; i++)
		block_add((*entries)[i], CALLER);
	if (count > 0)
		block_add(*entries, CALLER);
	return count;
}

WRAP(free);
void wrapped_free(void *block)
{
	block_remove(block);
	real_free(block);
}

static void *allocate_part(void *unused, size_t size)
{
	return wrapped_malloc(size);
}

static void free_part(void *unused, void *part)
{
	wrapped_free(part);
}

/* In place of protobuf-c's default, which the linker cannot reach. */
static ProtobufCAllocator counting = { allocate_part, free_part, NULL };

WRAP(protobuf_c_message_unpack);
ProtobufCMessage *wrapped_protobuf_c_message_unpack(const ProtobufCMessageDescriptor *descriptor,
						    ProtobufCAllocator *allocator, size_t length,
						    const uint8_t *bytes)
{
	return real_protobuf_c_message_unpack(descriptor, allocator ? allocator : &counting, length,
					      bytes);
}

WRAP(protobuf_c_message_free_unpacked);
void wrapped_protobuf_c_message_free_unpacked(ProtobufCMessage *message,
					      ProtobufCAllocator *allocator)
{
	real_protobuf_c_message_free_unpacked(message, allocator ? allocator : &counting);
}
