#include "tests/support/error-page.h"

#include <string.h>

#include "tests/support/check.h"
#include "tests/support/defer.h"
#include "tests/support/scratch.h"
#include "tests/support/settings.h"

#define MARK "†"

/* The codes of all calls, those of the calls with the mark, and the table of the rest. */
static const char *common, *marked, *table;

static const char *between(const char *text, const char *start, const char *end)
{
	const char *from = strstr(text, start);
	const char *to = from ? strstr(from + 1, end) : NULL;

	if (!to)
		fail_test("docs/errors.md has no part from \"%s\" to \"%s\"", start, end);
	return format("%.*s", (int)(to - from), from);
}

void error_page_load(void)
{
	const char *page = read_file(source_path("docs/errors.md"), NULL);

	common = between(page, "- Any call", "- A call marked");
	marked = between(page, "- A call marked", "\n| call");
	table = between(page, "\n| call", "\n## ");
}

/* `call` is in backquotes, as is `code`. A row can take in others by naming their calls. */
static bool row_lists(const char *call, const char *code)
{
	for (const char *row = table; (row = strstr(row, "\n| `")); row++) {
		const char *codes = between(row, " | ", " |");
		const char *name = strstr(between(row, "\n", " | "), call);

		if (!name)
			continue;
		if (strstr(codes, code) ||
		    (strstr(name, format("%s " MARK, call)) && strstr(marked, code)))
			return true;
		for (const char *other = codes; (other = strstr(other, "`rbk_")); other++)
			if (row_lists(format("%s`", between(other, "`", "`")), code))
				return true;
	}
	return false;
}

bool error_page_lists(const char *call, const char *code)
{
	code = format("`%s`", code);
	return strstr(common, code) || row_lists(format("`%s`", call), code);
}
