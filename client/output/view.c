#include "client/output/view.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "client/cli/report.h"
#include "proto/access.h"
#include "proto/text.h"

#define SEPARATORS ", "
#define CONSTANT_PREFIX "IBV_ACCESS_"

/* A heading can be typed as it is printed, and with - for _. */
static bool spells(const char *word, size_t length, const char *name)
{
	for (size_t i = 0; i < length; i++)
		if ((word[i] == '-' ? '_' : tolower((unsigned char)word[i])) != name[i])
			return false;
	return !name[length];
}

static const struct column *find_column(const struct column *available, const char *word,
					size_t length)
{
	char names[1024] = "";

	for (const struct column *column = available; column->name; column++) {
		if (spells(word, length, column->name))
			return column;
		text_append(names, sizeof(names), ", ", column->name);
	}
	report("\"%.*s\" is not a column; the columns are %s", (int)length, word, names);
	return NULL;
}

/* A column that is named twice appears once, so there is always room. */
static void add_column(struct view *view, const struct column *column)
{
	struct column *slot = view->columns;

	while (slot->name && slot->name != column->name)
		slot++;
	*slot = *column;
	slot->detail = false;
}

static void add_columns(struct view *view, const struct column *available, bool details)
{
	for (const struct column *column = available; column->name; column++)
		if (details || !column->detail)
			add_column(view, column);
}

static int parse_columns(struct view *view, const char *list, const struct column *available,
			 bool json)
{
	if (!list || *list == '+')
		add_columns(view, available, json);
	if (!list)
		return 0;
	list += strspn(list, "+" SEPARATORS);
	do {
		size_t length = strcspn(list, SEPARATORS);

		if (spells(list, length, "all")) {
			add_columns(view, available, true);
		} else {
			const struct column *column = find_column(available, list, length);

			if (!column)
				return EXIT_USAGE;
			add_column(view, column);
		}
		list += length + strspn(list + length, SEPARATORS);
	} while (*list);
	return 0;
}

static bool is_one_of(const char *word, const char *a, const char *b)
{
	return strcasecmp(word, a) == 0 || strcasecmp(word, b) == 0;
}

/* A value that no row could ever have is refused, so that it does not pass for an empty result. */
static int check_value(const struct filter *filter)
{
	const char *value = filter->pattern;
	struct error error;
	uint32_t access;

	if (strpbrk(value, "*?["))
		return 0;
	if (filter->column->type == COLUMN_ACCESS && access_parse(value, &access, &error) < 0)
		return fail_usage("--filter: " ERROR_FORMAT, ERROR_WORDS(&error));
	if (filter->column->type == COLUMN_BOOLEAN && !is_one_of(value, "yes", "no") &&
	    !is_one_of(value, "true", "false"))
		return fail_usage("--filter: %s cannot be \"%s\"; give yes or no",
				  filter->column->name, value);
	return 0;
}

int view_parse(struct view *view, const struct invocation *call, const struct column *available)
{
	*view = (struct view){ .filter_count = call->filter_count };
	for (unsigned int i = 0; i < call->filter_count; i++) {
		const char *text = call->filter[i];
		size_t length = strcspn(text, "=");

		if (!text[length])
			return fail_usage("--filter: \"%s\" is not COLUMN=VALUE", text);
		view->filters[i].column = find_column(available, text, length);
		view->filters[i].pattern = text + length + 1;
		if (!view->filters[i].column || check_value(&view->filters[i]))
			return EXIT_USAGE;
	}
	return parse_columns(view, call->option[OPTION_COLUMNS], available,
			     call->option[OPTION_JSON]);
}

/* A list asks for all of its flags, and a pattern for one, by its name or its constant. */
static bool has_access(const char *pattern, uint64_t access)
{
	char dashed[RBK_ACCESS_STRING_SIZE];
	struct error unused;
	uint32_t wanted;

	if (access_parse(pattern, &wanted, &unused) == 0)
		return wanted ? (access & wanted) == wanted : !access;
	if (strncasecmp(pattern, CONSTANT_PREFIX, strlen(CONSTANT_PREFIX)) == 0)
		pattern += strlen(CONSTANT_PREFIX);
	copy_string(dashed, sizeof(dashed), pattern);
	for (char *at = dashed; (at = strchr(at, '_'));)
		*at = '-';
	for (const struct access_flag *flag = access_flags; flag->bit; flag++)
		if (access & flag->bit && fnmatch(dashed, flag->name, FNM_CASEFOLD) == 0)
			return true;
	return false;
}

/* A value may be given as the table shows it, or as JSON does. */
static bool passes(const struct filter *filter, const ProtobufCMessage *row)
{
	const struct column *column = filter->column;
	const char *pattern = filter->pattern;
	struct cell cell = column_text(column, row);
	uint64_t number = column_number(column, row);
	struct error unused;
	uint64_t wanted;

	if (strcmp(pattern, cell.text) == 0 ||
	    fnmatch(pattern, cell.text, column->type == COLUMN_TEXT ? 0 : FNM_CASEFOLD) == 0)
		return true;
	if (column->type == COLUMN_ACCESS)
		return has_access(pattern, number);
	if (column->type == COLUMN_BOOLEAN)
		return strcasecmp(pattern, number ? "true" : "false") == 0;
	return (column_is_numeric(column) || column->type == COLUMN_USAGE ||
		column->type == COLUMN_HEX64) &&
	       column_applies(column, row) && size_parse(pattern, "", &wanted, &unused) == 0 &&
	       wanted == number;
}

bool view_shows(const struct view *view, const ProtobufCMessage *row)
{
	for (unsigned int i = 0; i < view->filter_count; i++)
		if (!passes(&view->filters[i], row))
			return false;
	return true;
}
