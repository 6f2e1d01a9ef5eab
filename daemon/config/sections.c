#include "daemon/config/sections.h"

#include <string.h>

#include "daemon/config/accounts.h"
#include "daemon/config/syntax.h"
#include "proto/text.h"

/* Between a heading's word and its name. */
#define HEADING_SEPARATORS " :=._-"

static const char *const section_words[SECTION_KIND_COUNT] = {
	[SECTION_BROKER] = "broker", [SECTION_DEFAULT] = "default", [SECTION_PODS] = "pods",
	[SECTION_USER] = "user",     [SECTION_DOMAIN] = "domain",
};

/* SECTION_KIND_COUNT after an error. */
static enum section_kind find_kind(const char *word, unsigned int line,
				   struct config_errors *errors)
{
	struct advice advice = {
		.text = "use [broker], [default], [user NAME], [domain NAME] or [pods]"
	};

	for (enum section_kind kind = 0; kind < SECTION_KIND_COUNT; kind++) {
		if (strcasecmp(word, section_words[kind]) == 0)
			return kind;
		advice_consider(&advice, word, section_words[kind]);
	}
	config_error(errors, line, "there is no kind of section \"%.80s\"; %s", word, advice.text);
	return SECTION_KIND_COUNT;
}

/* Clients and listings name a user's own domain by the user's name or uid. */
bool section_check_domain_name(const char *name, unsigned int line, struct config_errors *errors)
{
	struct error error;
	id_t uid;

	if (name_check(name, "domain's name", &error) < 0)
		return config_error(errors, line, "%s; choose another", error.message);
	if (!name[strspn(name, "0123456789")])
		return config_error(
			errors, line,
			"the domain's name %s would be taken for a uid; choose another, or "
			"write [user %s]",
			name, name);
	if (account_find(ACCOUNT_USER, name, &uid, errors, line))
		return config_error(
			errors, line,
			"%s is a user, whose own domain has that name; choose another, or "
			"write [user %s]",
			name, name);
	return true;
}

/* The section that `wanted` repeats, or else a copy of it. */
static struct section *obtain(struct sections *sections, const struct section *wanted)
{
	for (size_t i = 0; i < sections->named_count; i++) {
		struct section *section = &sections->named[i];

		if (section->kind == wanted->kind && section->uid == wanted->uid &&
		    strcmp(section->settings.name, wanted->settings.name) == 0)
			return section;
	}
	if (sections->named_count == NAMED_SECTIONS_MAX) {
		config_error(
			sections->errors, wanted->line,
			"this is past the limit of %d users and domains; let more share [default]",
			NAMED_SECTIONS_MAX);
		return NULL;
	}

	sections->named[sections->named_count] = *wanted;
	return &sections->named[sections->named_count++];
}

static struct section *open_named(struct sections *sections, struct section *wanted,
				  const char *name)
{
	const char *word = section_words[wanted->kind];

	if (!*name) {
		config_error(sections->errors, wanted->line, "[%s] needs a name; write [%s NAME]",
			     word, word);
		return NULL;
	}
	if (wanted->kind == SECTION_USER) {
		if (!account_require(ACCOUNT_USER, name, &wanted->uid, sections->errors,
				     wanted->line))
			return NULL;

		struct user user = { 0 };
		struct error error;
		int result = user_by_uid(&user, wanted->uid, &error);
		if (result < 0)
			config_error(sections->errors, wanted->line,
				     "cannot look up uid %u: %s; try again", wanted->uid,
				     strerror(-result));
		copy_string(wanted->settings.name, sizeof(wanted->settings.name), user.name);
	} else {
		if (!section_check_domain_name(name, wanted->line, sections->errors))
			return NULL;
		copy_string(wanted->settings.name, sizeof(wanted->settings.name), name);
	}
	return obtain(sections, wanted);
}

static void open_section(struct sections *sections, unsigned int line, char *heading)
{
	struct section *wanted = &sections->discarded;
	struct section *section = NULL;
	char *name = syntax_unquote(heading);
	size_t length = strcspn(name, HEADING_SEPARATORS QUOTES);
	char word[80];

	snprintf(word, sizeof(word), "%.*s", (int)length, name);
	name = syntax_trim(name + length);
	/* After a space, "_apt" is a name. */
	if (*name && strchr(name[-1] == ' ' ? ":=" : HEADING_SEPARATORS, *name))
		name++;
	name = syntax_unquote(name);

	enum section_kind kind = find_kind(word, line, sections->errors);
	*wanted = (struct section){ .kind = MIN(kind, SECTION_DOMAIN), .line = line };
	if (kind == SECTION_USER || kind == SECTION_DOMAIN)
		section = open_named(sections, wanted, name);
	else if (kind != SECTION_KIND_COUNT && *name)
		config_error(sections->errors, line, "[%s] takes no name; remove \"%.80s\"",
			     section_words[kind], name);
	else if (kind == SECTION_PODS)
		section = &sections->pods;
	else if (kind != SECTION_KIND_COUNT)
		section = kind == SECTION_BROKER ? &sections->broker : &sections->defaults;
	if (section && !section->line)
		section->line = line;
	sections->current = section ? section : wanted;
}

static void read_heading(struct sections *sections, unsigned int line, char *text)
{
	char *close = syntax_find(text + 1, "]");

	if (!*close)
		config_error(sections->errors, line, "the heading is not closed; end it with ]");
	else if (close[1])
		config_error(
			sections->errors, line,
			"\"%.80s\" follows the heading; put it on a line of its own, or after #",
			syntax_trim(close + 1));
	*close = '\0';
	open_section(sections, line, text + 1);
}

static void read_setting(struct sections *sections, unsigned int line, char *text)
{
	char *value = text;
	char *key = strchr("=:", *text) ? text : strsep(&value, "=:");

	if (!value || value == text)
		config_error(
			sections->errors, line,
			"\"%.80s\" is neither a heading nor a setting; write KEY = VALUE on one "
			"line, or begin a comment with #",
			text);
	else if (!sections->current)
		config_error(sections->errors, line,
			     "%.80s is in no section; put a heading such as [default] above it",
			     syntax_trim(key));
	else
		section_set(sections->current, syntax_unquote(key), syntax_trim(value), line,
			    sections->errors);
}

struct sections *sections_read(char *text, struct config_errors *errors)
{
	size_t most = 0;

	/* Each section has a bracket. */
	for (const char *at = text; most < NAMED_SECTIONS_MAX && (at = strchr(at, '[')); at++)
		most++;

	struct sections *sections = calloc(1, sizeof(*sections) + most * sizeof(struct section));
	if (!sections)
		return NULL;
	sections->broker.kind = SECTION_BROKER;
	sections->defaults.kind = SECTION_DEFAULT;
	sections->pods.kind = SECTION_PODS;
	sections->errors = errors;
	for (unsigned int line = 1; text; line++) {
		char *content = syntax_drop_comment(strsep(&text, "\n"));

		if (line == config_file_of(errors, line).first_line)
			sections->current = NULL;
		if (*content == '[')
			read_heading(sections, line, content);
		else if (*content)
			read_setting(sections, line, content);
	}
	return sections;
}
