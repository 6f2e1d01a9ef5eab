/* The values that are lists, with commas or spaces between their items. */
#include <ctype.h>
#include <string.h>

#include "daemon/config/accounts.h"
#include "daemon/config/syntax.h"
#include "daemon/config/values.h"
#include "proto/access.h"
#include "proto/text.h"

#define SEPARATORS ", "
#define DEVICE_NAME_MARKS "_-.:"

/* NULL at the end. An item keeps its quotes. */
static char *next_item(char **rest, const char *separators)
{
	char *item = *rest + strspn(*rest, separators);
	char *end = syntax_find(item, separators);

	*rest = end + (*end != '\0');
	*end = '\0';
	return *item ? item : NULL;
}

static bool check_marks(const struct value *value)
{
	char mark = *syntax_find(value->text, "#;");

	if (!mark)
		return true;
	return value_error(value,
			   "the \"%c\" could begin a comment or separate items; put a space "
			   "before a comment, and commas between items",
			   mark);
}

static bool is_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	text += strspn(text, SEPARATORS QUOTES);
	return strncasecmp(text, word, length) == 0 &&
	       !text[length + strspn(text + length, SEPARATORS QUOTES)];
}

static bool means_all(const char *text)
{
	return is_word(text, "all") || is_word(text, "any") || is_word(text, "*");
}

/* For items that hold no spaces, so that quotes add nothing. It goes on after a bad item. */
static bool read_items(const struct value *value, const char *separators,
		       bool (*read_item)(const struct value *value, char *item))
{
	char *rest = value->text;
	bool good = true;
	bool empty = true;

	if (is_word(rest, "none"))
		return true;
	if (!check_marks(value))
		return false;
	for (char *at = rest; (at = strpbrk(at, QUOTES));)
		*at = ' ';
	for (char *item; (item = next_item(&rest, separators)); empty = false)
		if (means_all(item) || is_word(item, "none"))
			good = value_error(value,
					   "\"%s\" cannot be part of a list; give one or the other",
					   item);
		else
			good &= read_item(value, item);
	return empty ? value_error(value, "the list is empty; fill it, or leave the key out")
		     : good;
}

static bool read_flag(const struct value *value, char *item)
{
	struct advice advice = { .text = "use local-write, remote-write, remote-read, "
					 "remote-atomic, mw-bind, all or none" };
	struct error error;
	uint32_t flag;

	if (access_parse(item, &flag, &error) == 0) {
		value->policy->allow_access |= flag;
		return true;
	}
	for (const struct access_flag *known = access_flags; known->bit; known++)
		advice_consider(&advice, item, known->name);
	return value_error(value, "\"%.80s\" is not an access flag; %s", item, advice.text);
}

bool value_access(const struct value *value)
{
	if (!means_all(value->text))
		return read_items(value, SEPARATORS "|+", read_flag);
	value->policy->allow_access = ACCESS_RIGHTS | ACCESS_MODES;
	return true;
}

static bool read_device(const struct value *value, char *item)
{
	struct policy *policy = value->policy;
	size_t length = 0;

	while (isalnum((unsigned char)item[length]) ||
	       (item[length] && strchr(DEVICE_NAME_MARKS, item[length])))
		length++;
	if (item[length] || length >= RBK_DEVICE_NAME_SIZE)
		return value_error(value,
				   "\"%.80s\" is not a device's name; write one like mlx5_0, "
				   "mlx5_0:2 or local",
				   item);
	/* The first port goes by the device's own name. */
	if (length > 2 && strcmp(item + length - 2, ":1") == 0)
		item[length - 2] = '\0';
	if (policy->device_count && policy_allows_device(policy, item))
		return true;
	if (policy->device_count == POLICY_DEVICES_MAX)
		return value_error(value, "%s is past the limit of %d devices; list fewer, or all",
				   item, POLICY_DEVICES_MAX);
	copy_string(policy->devices[policy->device_count++], RBK_DEVICE_NAME_SIZE, item);
	return true;
}

bool value_devices(const struct value *value)
{
	if (is_word(value->text, "none"))
		return value_error(value, "it takes names or all; to keep clients out, set "
					  "max-sessions = 0");
	return means_all(value->text) || read_items(value, SEPARATORS, read_device);
}

/* 0 if there is none. */
static uint16_t take_port(char **text)
{
	unsigned long port = isdigit((unsigned char)**text) ? strtoul(*text, text, 10) : 0;

	return port <= UINT16_MAX ? (uint16_t)port : 0;
}

static bool read_ports(const struct value *value, char *item)
{
	struct policy *policy = value->policy;
	struct port_range range;
	char *rest = item;

	range.first = range.last = take_port(&rest);
	if (*rest == '-') {
		rest++;
		range.last = take_port(&rest);
	}
	if (*rest || !range.first || !range.last)
		return value_error(value,
				   "\"%.80s\" is not a port from 1 to 65535 or a range; write "
				   "one like 7471 or 7000-7999, or any, or none",
				   item);
	if (range.first > range.last)
		return value_error(value, "the range %.80s runs backwards; did you mean %u-%u?",
				   item, range.last, range.first);
	if (policy->listen_port_count == POLICY_PORT_RANGES_MAX)
		return value_error(value, "%.80s is past the limit of %d ranges; join some", item,
				   POLICY_PORT_RANGES_MAX);
	policy->listen_ports[policy->listen_port_count++] = range;
	return true;
}

/* "7000 - 7999" is one item. */
static void close_up_ranges(char *text)
{
	char *to = text;

	for (const char *from = text; *from; from++) {
		while (*from == '-' && to > text && to[-1] == ' ')
			to--;
		if (*from != ' ' || to == text || to[-1] != '-')
			*to++ = *from;
	}
	*to = '\0';
}

/* "7,471" would otherwise allow the ports 7 and 471. "80,443" is too large to be one port. */
static bool check_no_thousands(const struct value *value)
{
	for (const char *at = value->text; *at;) {
		size_t digits = strspn(at, "0123456789");

		if (digits && digits <= 2 && (at[digits] == ',' || at[digits] == ' ') &&
		    strspn(at + digits + 1, "0123456789") == 3 &&
		    strtoul(at, NULL, 10) * 1000 + strtoul(at + digits + 1, NULL, 10) <= UINT16_MAX)
			return value_error(value,
					   "\"%.*s\" could be one port or two; close it up, "
					   "or put a comma and a space between them",
					   (int)digits + 4, at);
		at += digits ? digits : 1;
	}
	return true;
}

bool value_ports(const struct value *value)
{
	if (means_all(value->text)) {
		value->policy->listen_ports[0] = (struct port_range){ 1, UINT16_MAX };
		value->policy->listen_port_count = 1;
		return true;
	}
	close_up_ranges(value->text);
	return check_no_thousands(value) && read_items(value, SEPARATORS, read_ports);
}

static bool read_network(const struct value *value, char *item)
{
	struct network_list *list = value->field;
	struct network network;

	if (!network_parse(item, &network))
		return value_error(value,
				   "\"%.80s\" is not an IP address or network; write one "
				   "like " NETWORK_EXAMPLES ", or any, or none",
				   item);
	if (list->count == NETWORKS_MAX)
		return value_error(value, "%.80s is past the limit of %d networks; join some", item,
				   NETWORKS_MAX);
	list->networks[list->count++] = network;
	return true;
}

bool value_networks(const struct value *value)
{
	if (!means_all(value->text))
		return read_items(value, SEPARATORS, read_network);
	network_list_set_any(value->field);
	return true;
}

static bool add_member(const struct value *value, enum account_kind kind, const char *name)
{
	struct members *members = value->field;
	size_t place = 0;
	id_t id;

	if (!account_require(kind, name, &id, value->errors, value->line))
		return false;
	while (place < members->count && members->ids[place] < id)
		place++;
	if (place < members->count && members->ids[place] == id)
		return true;
	if (members->count == MEMBERS_MAX)
		return value_error(value, "%.80s is past the limit of %d; put them in one group",
				   name, MEMBERS_MAX);
	memmove(&members->ids[place + 1], &members->ids[place],
		(members->count - place) * sizeof(id));
	members->ids[place] = id;
	members->count++;
	return true;
}

static bool read_members(const struct value *value, enum account_kind kind)
{
	char *rest = value->text;
	bool good = true;
	id_t id;

	if (!check_marks(value))
		return false;
	for (char *item; (item = next_item(&rest, SEPARATORS));) {
		item = syntax_unquote(item);
		/* Quotes hold one name that has spaces, or else a list. */
		if (strpbrk(item, SEPARATORS) &&
		    account_find(kind, item, &id, value->errors, value->line))
			good &= add_member(value, kind, item);
		else
			for (char *name; (name = next_item(&item, SEPARATORS));)
				good &= add_member(value, kind, name);
	}
	return good;
}

bool value_users(const struct value *value)
{
	return read_members(value, ACCOUNT_USER);
}

bool value_groups(const struct value *value)
{
	return read_members(value, ACCOUNT_GROUP);
}
