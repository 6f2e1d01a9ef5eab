#include "proto/access.h"

#include <ctype.h>
#include <string.h>

#include "proto/text.h"

#define SEPARATORS ",|+ \t\r\n"

const struct access_flag access_flags[] = {
	{ IBV_ACCESS_LOCAL_WRITE, "local-write", "the device may write to it for this host" },
	{ IBV_ACCESS_REMOTE_WRITE, "remote-write", "peers may write to it" },
	{ IBV_ACCESS_REMOTE_READ, "remote-read", "peers may read it" },
	{ IBV_ACCESS_REMOTE_ATOMIC, "remote-atomic", "peers may run atomics on it" },
	{ IBV_ACCESS_MW_BIND, "mw-bind", "the device's memory windows may be bound to it" },
	{ IBV_ACCESS_ON_DEMAND, "on-demand", "the device faults pages in, and pins none" },
	{ IBV_ACCESS_RELAXED_ORDERING, "relaxed-ordering", "the device may reorder its writes" },
	{ 0, NULL, NULL },
};

struct access_text access_format(uint32_t access)
{
	struct access_text result = { "" };

	if (!access)
		strcpy(result.text, "none");
	for (const struct access_flag *flag = access_flags; flag->bit; flag++) {
		if (access & flag->bit)
			text_append(result.text, sizeof(result.text), ",", flag->name);
		access &= ~flag->bit;
	}
	if (access) {
		char unknown[16];

		snprintf(unknown, sizeof(unknown), "%#x", access);
		text_append(result.text, sizeof(result.text), ",", unknown);
	}
	return result;
}

/* Returns the flag's bit, 0 for "none", or -1. */
static int64_t parse_word(const char *word, size_t length)
{
	static const char prefix[] = "ibv-access-";
	char folded[48] = "";
	const char *name = folded;

	if (length >= sizeof(folded))
		return -1;
	for (size_t i = 0; i < length; i++)
		folded[i] = (char)(word[i] == '_' ? '-' : tolower((unsigned char)word[i]));
	if (strncmp(name, prefix, strlen(prefix)) == 0)
		name += strlen(prefix);
	for (const struct access_flag *flag = access_flags; flag->bit; flag++)
		if (strcmp(name, flag->name) == 0)
			return flag->bit;
	return strcmp(name, "none") == 0 ? 0 : -1;
}

int access_parse(const char *text, uint32_t *access, struct error *error)
{
	uint32_t flags = 0;
	bool none = false;

	for (const char *word = text; *(word += strspn(word, SEPARATORS));) {
		size_t length = strcspn(word, SEPARATORS);
		int64_t bit = parse_word(word, length);

		if (bit < 0)
			return error_set(error, RBK_E_ACCESS_UNKNOWN, "access",
					 "\"%.*s\" is not an access flag", (int)MIN(length, 64),
					 word);
		flags |= (uint32_t)bit;
		none |= !bit;
		word += length;
	}
	if (!flags && !none)
		return error_set(error, RBK_E_ACCESS_UNKNOWN, "access",
				 "the list of access flags is empty");
	if (flags && none)
		return error_set(error, RBK_E_ACCESS_UNKNOWN, "access",
				 "\"none\" contradicts %s; give one or the other",
				 access_format(flags).text);
	*access = flags;
	return 0;
}

int access_check_region(uint32_t access, struct error *error)
{
	uint32_t known = ACCESS_RIGHTS | ACCESS_MODES;

	if (access & ~known)
		return error_limit(error, RBK_E_ACCESS_UNKNOWN, "access", access, known,
				   "the access bits %#x are not supported", access & ~known);
	if (access & ACCESS_REMOTE_WRITING && !(access & IBV_ACCESS_LOCAL_WRITE))
		return error_limit(error, RBK_E_ACCESS_NEEDS_LOCAL_WRITE, "access", access, 0,
				   "%s is valid only with local-write",
				   access_format(access & ACCESS_REMOTE_WRITING).text);
	return 0;
}

int access_check_qp(uint32_t access, struct error *error)
{
	uint32_t known = ACCESS_REMOTE | IBV_ACCESS_LOCAL_WRITE;

	if (access & ~known)
		return error_limit(error, RBK_E_ACCESS_UNKNOWN, "access", access, known,
				   "%s does not apply to a QP; "
				   "use remote-write, remote-read, remote-atomic or none",
				   access_format(access & ~known).text);
	return 0;
}
