#include "proto/preload.h"

#include <string.h>

static bool ends_with(const char *entry, size_t length, const char *end)
{
	return length >= strlen(end) && memcmp(entry + length - strlen(end), end, strlen(end)) == 0;
}

bool preload_remove(char *list)
{
	bool found = false;

	while (*list) {
		size_t length = strcspn(list, PRELOAD_SEPARATORS);
		char *next = list + length + strspn(list + length, PRELOAD_SEPARATORS);

		if (ends_with(list, length, "/" PACKAGE "/" PRELOAD_VERBS) ||
		    ends_with(list, length, "/" PACKAGE "/" PRELOAD_CM)) {
			memmove(list, next, strlen(next) + 1);
			found = true;
		} else {
			list = next;
		}
	}
	return found;
}
