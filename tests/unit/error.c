#include "proto/error.h"

#include <string.h>

#include "proto/text.h"
#include "tests/runner/test.h"

TEST(the_table_describes_every_code)
{
	uint32_t code;

	for (code = 1; error_kind(code); code++) {
		const struct error_kind *kind = error_kind(code);

		assert_non_null(kind->name);
		assert_in_range(strlen(kind->name), 1, sizeof(((struct error *)0)->name) - 1);
		assert_true(kind->errnum > 0);
		assert_int_equal(kind->meaning[strlen(kind->meaning) - 1], '.');
		assert_true(*kind->remedy);
	}
	assert_true(code > RBK_E_COMPLETION);
	assert_null(error_kind(UINT32_MAX));
}

TEST(no_two_codes_share_a_name)
{
	for (uint32_t a = 0; error_kind(a); a++)
		for (uint32_t b = 0; b < a; b++)
			assert_string_not_equal(error_kind(a)->name, error_kind(b)->name);
}

TEST(the_usual_remedy_follows_the_cause)
{
	struct error error;

	assert_int_equal(error_set(&error, RBK_E_IN_USE, "cq", "%d QPs use it", 2), -EBUSY);
	assert_string_equal(error.message, "2 QPs use it; release its holders first");
	assert_string_equal(error.name, "in-use");
	assert_string_equal(error.field, "cq");
	assert_true(error.retry);
}

TEST(a_remedy_in_the_text_replaces_the_usual_one)
{
	struct error error;

	error_set(&error, RBK_E_IN_USE, NULL, "a QP uses it; destroy the QP");
	assert_string_equal(error.message, "a QP uses it; destroy the QP");
	assert_string_equal(error.field, "");
}

TEST(a_long_message_stays_printable)
{
	char text[2001] = "";
	struct error error;

	for (size_t i = 0; i < 2000; i += 2)
		memcpy(text + i, "ö", sizeof("ö"));
	error_set(&error, RBK_E_BAD_NAME, text, "%s", text);
	assert_true(strlen(error.message) > 400);
	assert_true(text_is_printable(error.message));
	assert_true(text_is_printable(error.field));
}

TEST(a_system_error_gets_the_code_of_its_cause)
{
	struct error error;

	assert_int_equal(error_system(&error, ENFILE, "create a memfd"), -EMFILE);
	assert_int_equal(error.code, RBK_E_FD_LIMIT);
	assert_int_equal(error_system(&error, EPERM, "create a memfd"), -EACCES);
	assert_int_equal(error_no_memory(&error), -ENOMEM);
	assert_int_equal(error_system(&error, EXDEV, "create a memfd"), -EIO);
	assert_non_null(strstr(error.message, "cannot create a memfd"));
	assert_non_null(strstr(error.message, strerror(EXDEV)));
}

TEST(the_whole_detail_crosses_the_wire)
{
	struct error sent, received;
	uint8_t bytes[1024];
	Rbk__Error wire;

	error_limit(&sent, RBK_E_QUOTA, "max-pinned", 8 * GIB, 6 * GIB, "too much");
	error_to_wire(&sent, "create_region", &wire);

	Rbk__Error *copy = rbk__error__unpack(NULL, rbk__error__pack(&wire, bytes), bytes);
	assert_string_equal(copy->operation, "create_region");
	assert_int_equal(error_from_wire(&received, copy), -EDQUOT);
	rbk__error__free_unpacked(copy, NULL);
	assert_int_equal(received.code, RBK_E_QUOTA);
	assert_int_equal(received.value, 8 * GIB);
	assert_int_equal(received.limit, 6 * GIB);
	assert_true(received.retry);
	assert_string_equal(received.name, "quota");
	assert_string_equal(received.field, "max-pinned");
	assert_string_equal(received.message, sent.message);
}

TEST(a_garbled_error_is_still_a_failure)
{
	Rbk__Error wire = RBK__ERROR__INIT;
	struct error error;

	assert_int_equal(error_from_wire(&error, &wire), -EIO);
	assert_int_equal(error.code, RBK_E_INTERNAL);
	wire.errnum = UINT32_MAX;
	wire.message = "\033c";
	assert_int_equal(error_from_wire(&error, &wire), -EIO);
	assert_string_equal(error.message, "\\x1bc");
}

TEST(a_code_from_a_later_release_is_passed_on)
{
	Rbk__Error wire = RBK__ERROR__INIT;
	struct error error;

	wire.code = 9000;
	wire.errnum = EROFS;
	wire.name = "new";
	assert_int_equal(error_from_wire(&error, &wire), -EROFS);
	assert_int_equal(error.code, 9000);
	assert_string_equal(error.name, "new");
}
