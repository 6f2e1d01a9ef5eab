/*
 * Calls of libc that stand between a program and its device. This library is preloaded into every
 * process under `run`, so each acts on one narrow case and passes all else on.
 */
#include <dlfcn.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdatomic.h>
#include <string.h>

#include "lib/verbs/devices.h"
#include "lib/verbs/report.h"
#include "proto/preload.h"

/* A sanitizer may call these before it has set itself up. */
#define BARE __attribute__((no_sanitize("address", "thread", "undefined")))

#if __has_attribute(musttail)
#define TAIL_CALLER
#define TAIL_CALL __attribute__((musttail))
#else
#define TAIL_CALLER __attribute__((optimize("O2", "optimize-sibling-calls")))
#define TAIL_CALL
#endif

/* The labels keep the names from whatever libc's headers make of them. */
EXPORT void *interposed_dlopen(const char *path, int flags) __asm__("dlopen");
EXPORT int interposed_stat(const char *path, void *status) __asm__("stat");
EXPORT int interposed_stat64(const char *path, void *status) __asm__("stat64");
EXPORT int interposed_access(const char *path, int mode) __asm__("access");
EXPORT int interposed_getifaddrs(struct ifaddrs **list) __asm__("getifaddrs");

BARE static void *next_definition(void *_Atomic *cache, const char *name)
{
	if (!*cache)
		*cache = dlsym(RTLD_NEXT, name);
	return *cache;
}

#define NEXT(name)                                                                                 \
	({                                                                                         \
		static void *_Atomic cache;                                                        \
		(__typeof__(&interposed_##name))next_definition(&cache, #name);                    \
	})

/* Both libraries are loaded already, and answer to their sonames. */
BARE static const char *to_soname(const char *path)
{
	static const char *const sonames[] = { PRELOAD_VERBS, PRELOAD_CM };
	const char *slash = path ? strrchr(path, '/') : NULL;
	const char *name = slash ? slash + 1 : path;

	for (size_t i = 0; name && i < ARRAY_SIZE(sonames); i++) {
		size_t stem = strlen(sonames[i]) - strlen(".1");

		if (strncmp(name, sonames[i], stem) == 0 && (!name[stem] || name[stem] == '.'))
			return sonames[i];
	}
	return path;
}

/* dlopen() finds its caller's RUNPATH and $ORIGIN by the return address, which must stay. */
BARE TAIL_CALLER void *interposed_dlopen(const char *path, int flags)
{
	TAIL_CALL return NEXT(dlopen)(to_soname(path), flags);
}

/* UCX skips a device whose node it could not open. */
BARE static const char *to_node(const char *path)
{
	return path && strcmp(path, "/dev/infiniband/" DEVICE_NODE_NAME) == 0 ? "/dev/null" : path;
}

BARE int interposed_stat(const char *path, void *status)
{
	return NEXT(stat)(to_node(path), status);
}

BARE int interposed_stat64(const char *path, void *status)
{
	return NEXT(stat64)(to_node(path), status);
}

BARE int interposed_access(const char *path, int mode)
{
	return NEXT(access)(to_node(path), mode);
}

#ifdef __LP64__
/* stat(), in what was built with glibc before 2.33. */
EXPORT int interposed_xstat(int version, const char *path, void *status) __asm__("__xstat");
EXPORT int interposed_xstat64(int version, const char *path, void *status) __asm__("__xstat64");

BARE int interposed_xstat(int version, const char *path, void *status)
{
	return interposed_stat(path, status);
}

BARE int interposed_xstat64(int version, const char *path, void *status)
{
	return interposed_stat64(path, status);
}
#endif

/* libfabric and others take a loopback interface to have no RDMA, but it is that of `local`. */
int interposed_getifaddrs(struct ifaddrs **list)
{
	int result = NEXT(getifaddrs)(list);

	if (result == 0 && devices_are_local())
		for (struct ifaddrs *entry = *list; entry; entry = entry->ifa_next)
			entry->ifa_flags &= ~(unsigned int)IFF_LOOPBACK;
	return result;
}

/* ASan reads this when a test has replaced the ASAN_OPTIONS that `run` set. */
EXPORT const char *asan_default_options(void) __asm__("__asan_default_options");

BARE const char *asan_default_options(void)
{
	return PRELOAD_ASAN_OPTION;
}
