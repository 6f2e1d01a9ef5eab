#include "daemon/config/settings.h"

#include <string.h>

#include "daemon/config/syntax.h"
#include "proto/text.h"

static void keep_first(void *argument, const char *message)
{
	struct error *error = argument;

	if (error->code == RBK_OK)
		error_set(error, RBK_E_BAD_CONFIG, "settings", "%s", message);
}

#define SOURCE_FOR(error) (&(struct config_source){ .report = keep_first, .argument = (error) })

static int conclude(struct config_errors *errors, struct error *error)
{
	config_errors_report(errors);
	return errors->count ? error_result(error) : 0;
}

int settings_check_name(const char *name, struct error *error)
{
	struct config_errors errors = { .source = SOURCE_FOR(error) };

	if (name_check(name, "name", error) < 0)
		return error_result(error);
	error->code = RBK_OK;
	section_check_domain_name(name, 0, &errors);
	return conclude(&errors, error);
}

static void read_word(struct section *section, const char *word, unsigned int place,
		      struct config_errors *errors)
{
	char copy[SETTINGS_SIZE_MAX];
	char *value = copy;

	copy_string(copy, sizeof(copy), word);

	char *key = strsep(&value, "=");
	if (!text_is_printable(word))
		config_error(errors, place,
			     "setting %u has control characters or is not UTF-8; type it again",
			     place);
	else if (!value || !*key)
		config_error(errors, place, "\"%.80s\" is not a setting; write KEY=VALUE", word);
	else
		section_set(section, syntax_trim(key), syntax_trim(value), place, errors);
}

int settings_read(struct section *section, const char *name, char *const *words, size_t count,
		  struct error *error)
{
	struct config_errors errors = { .source = SOURCE_FOR(error) };
	size_t size = 0;

	for (size_t i = 0; i < count; i++)
		size += strlen(words[i]) + 1;
	if (size > SETTINGS_SIZE_MAX)
		return error_limit(error, RBK_E_BAD_CONFIG, "settings", size, SETTINGS_SIZE_MAX,
				   "the settings have %zu bytes, and the limit is %d; leave some "
				   "to [default], or put the users in a group",
				   size, SETTINGS_SIZE_MAX);
	error->code = RBK_OK;
	section->kind = SECTION_DOMAIN;
	copy_string(section->settings.name, sizeof(section->settings.name), name);
	section->is_from_command = true;
	for (unsigned int i = 0; i < count && !errors.count; i++)
		read_word(section, words[i], i + 1, &errors);
	if (!errors.count)
		section_check_socket_mode(section, &errors);
	return conclude(&errors, error);
}
