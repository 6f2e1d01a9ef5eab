#include "daemon/config/outline.h"

#include <string.h>

#include "daemon/config/accounts.h"
#include "daemon/config/syntax.h"
#include "proto/text.h"

/* Between a heading's word and its name. */
#define HEADING_SEPARATORS " :=._-"

static const char *const section_words[SECTION_KIND_COUNT] = {
	[SECTION_BROKER] = "broker",
	[SECTION_DEFAULT] = "default",
	[SECTION_USER] = "user",
	[SECTION_DOMAIN] = "domain",
};

/* SECTION_KIND_COUNT after a mistake. */
static enum section_kind find_kind(const char *word, unsigned int line, struct mistakes *mistakes)
{
	struct guess guess = { .typed = word };

	for (enum section_kind kind = 0; kind < SECTION_KIND_COUNT; kind++) {
		if (strcasecmp(word, section_words[kind]) == 0)
			return kind;
		guess_offer(&guess, section_words[kind]);
	}
	mistake(mistakes, line, "there is no kind of section \"%.80s\"; %s", word,
		guess_advice(&guess, "use [broker], [default], [user NAME] or [domain NAME]"));
	return SECTION_KIND_COUNT;
}

/* Clients and listings name a user's own domain by the user's name or uid. */
static bool check_domain_name(const char *name, unsigned int line, struct mistakes *mistakes)
{
	struct error error;
	id_t uid;

	if (name_check(name, "domain's name", &error) < 0)
		return mistake(mistakes, line, "%s; choose another", error.message);
	if (!name[strspn(name, "0123456789")])
		return mistake(mistakes, line,
			       "the domain's name %s would be taken for a uid; choose another, or "
			       "write [user %s]",
			       name, name);
	if (account_find(ACCOUNT_USER, name, &uid, mistakes, line))
		return mistake(mistakes, line,
			       "%s is a user, whose own domain has that name; choose another, or "
			       "write [user %s]",
			       name, name);
	return true;
}

/* The section that `wanted` repeats, or else a copy of it. */
static struct section *obtain(struct outline *outline, const struct section *wanted)
{
	for (size_t i = 0; i < outline->named_count; i++) {
		struct section *section = outline->named[i];

		if (section->kind == wanted->kind && section->uid == wanted->uid &&
		    strcmp(section->name, wanted->name) == 0)
			return section;
	}
	if (outline->named_count == NAMED_SECTIONS_MAX) {
		mistake(outline->mistakes, wanted->line,
			"this is past the limit of %d users and domains; let more share [default]",
			NAMED_SECTIONS_MAX);
		return NULL;
	}

	struct section *section = malloc(sizeof(*section));
	if (!section) {
		mistake(outline->mistakes, wanted->line, "out of memory");
		return NULL;
	}
	*section = *wanted;
	outline->named[outline->named_count++] = section;
	return section;
}

static struct section *open_named(struct outline *outline, struct section *wanted, const char *name)
{
	const char *word = section_words[wanted->kind];

	if (!*name) {
		mistake(outline->mistakes, wanted->line, "[%s] needs a name; write [%s NAME]", word,
			word);
		return NULL;
	}
	if (wanted->kind == SECTION_USER) {
		if (!account_require(ACCOUNT_USER, name, &wanted->uid, outline->mistakes,
				     wanted->line))
			return NULL;

		int result = account_user_name(wanted->uid, wanted->name);
		if (result < 0)
			mistake(outline->mistakes, wanted->line,
				"cannot look up uid %u: %s; try again", wanted->uid,
				strerror(-result));
	} else {
		if (!check_domain_name(name, wanted->line, outline->mistakes))
			return NULL;
		copy_string(wanted->name, sizeof(wanted->name), name);
	}
	return obtain(outline, wanted);
}

static void on_heading(void *argument, unsigned int line, char *heading)
{
	struct outline *outline = argument;
	struct section *wanted = &outline->discarded;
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

	enum section_kind kind = find_kind(word, line, outline->mistakes);
	*wanted = (struct section){ .kind = MIN(kind, SECTION_DOMAIN), .line = line };
	if (kind == SECTION_USER || kind == SECTION_DOMAIN)
		section = open_named(outline, wanted, name);
	else if (kind != SECTION_KIND_COUNT && *name)
		mistake(outline->mistakes, line, "[%s] takes no name; remove \"%.80s\"",
			section_words[kind], name);
	else if (kind != SECTION_KIND_COUNT)
		section = kind == SECTION_BROKER ? &outline->broker : &outline->defaults;
	outline->current = section ? section : wanted;
}

static void on_entry(void *argument, unsigned int line, const char *key, char *value)
{
	struct outline *outline = argument;

	if (outline->current)
		section_set(outline->current, key, value, line, outline->mistakes);
	else
		mistake(outline->mistakes, line,
			"%.80s is in no section; put a heading such as [default] above it", key);
}

struct outline *outline_read(char *text, struct mistakes *mistakes)
{
	struct outline *outline = calloc(1, sizeof(*outline));

	if (!outline) {
		mistake(mistakes, 0, "out of memory");
		return NULL;
	}
	outline->broker.kind = SECTION_BROKER;
	outline->defaults.kind = SECTION_DEFAULT;
	outline->mistakes = mistakes;
	syntax_parse(text, &(struct syntax_handlers){ on_heading, on_entry, outline }, mistakes);
	return outline;
}

void outline_free(struct outline *outline)
{
	if (!outline)
		return;
	for (size_t i = 0; i < outline->named_count; i++)
		free(outline->named[i]);
	free(outline);
}
