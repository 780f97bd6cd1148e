/* The syntax of dat.conf, through the parser alone. */
#include <stdlib.h>

#include <dapl/kit/compiler.h>

#include "dat/conf.h"
#include "test/registry/fixture.h"

#define GOOD LINE("a", "l.so", "eth0 0")

static struct result {
	unsigned int entries, problems, problem_line;
	char entry[CONF_MAX_FIELD + 512], cause[256]; /* the last of each */
} result;

static void on_entry(void *context, const struct entry *entry)
{
	(void)context;
	result.entries++;
	CU_ASSERT(name_is_valid(entry->info.ia_name) && *entry->library);
	snprintf(result.entry, sizeof(result.entry), "%s|%u.%u|%d|%s|%s", entry->info.ia_name,
		 entry->info.dapl_version_major, entry->info.dapl_version_minor,
		 entry->info.is_thread_safe, entry->library, entry->params);
}

static void on_problem(void *context, unsigned int line, const char *cause)
{
	(void)context;
	result.problems++;
	result.problem_line = line;
	snprintf(result.cause, sizeof(result.cause), "%s", cause);
}

/* From a block of exactly that size, so that ASan sees any read past it. */
static void parse_bytes(const char *text, size_t size)
{
	char *copy = malloc(size ? size : 1);

	if (!copy)
		abort();
	memcpy(copy, text, size);
	result = (struct result){ 0 };
	conf_parse(copy, size, &(struct conf_sink){ on_entry, on_problem, NULL });
	free(copy);
}

static void parse(const char *text)
{
	parse_bytes(text, strlen(text));
}

static bool counted(unsigned int entries, unsigned int problems)
{
	return result.entries == entries && result.problems == problems;
}

static bool refused(unsigned int line, const char *cause)
{
	return result.problems == 1 && result.problem_line == line && strstr(result.cause, cause);
}

static void spelling_makes_no_difference(void)
{
	static const char *const texts[] = {
		GOOD,
		"a u2.0 nonthreadsafe default l.so x.1.0 \"eth0 0\" \"\"",
		"# caf\xc3\xa9 \"\r\n\r\na u2.0 nonthreadsafe default l.so x.1.0 \"eth0 0\" "
		"\"\"\r\n",
		"# old Mac\ra u2.0 nonthreadsafe default l.so x.1.0 \"eth0 0\" \"\"\r",
		" \ta\tu2.0 \t nonthreadsafe\tdefault\tl.so\tx.1.0\t\"eth0 0\"\t\"\"\t \n",
		"a U2.0 NonThreadSafe DEFAULT l.so x.1.0 \"eth0 0\" \"\" # why\n",
		"\"a\" \"u2.0\" \"nonthreadsafe\" \"default\" \"l.so\" \"x.1.0\" \"eth0\\ 0\" "
		"none\n",
		("\xef\xbb\xbf" GOOD),
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		parse(texts[i]);
		CU_ASSERT(counted(1, 0));
		CU_ASSERT_STRING_EQUAL(result.entry, "a|2.0|0|l.so|eth0 0");
	}
}

static void fields_keep_their_text(void)
{
	parse("A#1 u1.12 threadsafe default /\xc3\xa9/L.so x.1.0 \"# \\\"\xc3\xa9\\\\\" \"\"");
	CU_ASSERT_STRING_EQUAL(result.entry, "A#1|1.12|1|/\xc3\xa9/L.so|# \"\xc3\xa9\\");
}

static void kernel_and_nondefault_lines_are_skipped(void)
{
	parse("a k2.0 threadsafe default l x.1.0 p q\nb u2.0 threadsafe nondefault l x.1.0 p q\n");
	CU_ASSERT(counted(0, 0));
}

static void a_bad_line_is_named_and_the_rest_is_kept(void)
{
	static const char *const bad[][2] = {
		{ "b u2.0 threadsafe default l x.1.0 \"\"", "found 7" },
		{ "b u2.0 threadsafe default l x.1.0 eth0 0 \"\"", "found 9" },
		{ "b u2.0 threadsafe default l x.1.0 \"\" \"\\\"", "closing quote" },
		{ "b u2.0 threadsafe default l x.1.0\"eth0 0\" \"\"", "field 6 has a quote" },
		{ "b u2.0 threadsafe default l x.1.0 'eth0' ''", "field 7 is in single quotes" },
		{ "b u2.0 threadsafe default l x.1.0 \u201ceth0\u201d \u201c\u201d",
		  "curly quote" },
		{ "b\u00a0u2.0 threadsafe default l x.1.0 p q", "no-break space" },
		{ "\x1a", "0x1a" },
		{ "\"\" u2.0 threadsafe default l x.1.0 p q", "the name" },
		{ "b 2.0 threadsafe default l x.1.0 p q", "u2.0" },
		{ "b u2.0x threadsafe default l x.1.0 p q", "\"u2.0x\"" },
		{ "b u4294967298.0 threadsafe default l x.1.0 p q", "u2.0" },
		{ "b u2.0 safe default l x.1.0 p q", "threadsafe or nonthreadsafe" },
		{ "b u2.0 threadsafe non l x.1.0 p q", "default or nondefault" },
		{ "b u2.0 threadsafe default \"\" x.1.0 p q", "library" },
		{ "b u2.0 threadsafe default l x.1 p q", "provider version" },
	};
	char text[512];

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		snprintf(text, sizeof(text), GOOD "\r\n%s\n" GOOD, bad[i][0]);
		parse(text);
		CU_assertImplementation(result.entries == 2 && refused(3, bad[i][1]), __LINE__,
					bad[i][0], __FILE__, "", CU_FALSE);
	}
}

static void utf16_is_named(void)
{
	static const char text[] = "\xff\xfe#\0\n\0";

	parse_bytes(text, sizeof(text) - 1);
	CU_ASSERT(refused(0, "UTF-16"));
}

static char big[CONF_MAX_SIZE + 1];

static void parse_repeated(const char *line, unsigned int count)
{
	char *end = big;

	while (count--)
		end = stpcpy(end, line);
	parse(big);
}

static void parse_with_lengths(int name, int params)
{
	sprintf(big, LINE("%0*d", "l", "%0*d"), name, 0, params, 0);
	parse(big);
}

static void limits_are_exact(void)
{
	parse_with_lengths(DAT_NAME_MAX_LENGTH - 1, CONF_MAX_FIELD);
	CU_ASSERT(counted(1, 0));
	parse_with_lengths(DAT_NAME_MAX_LENGTH, 1);
	CU_ASSERT(!result.entries && refused(1, "255"));
	parse_with_lengths(1, CONF_MAX_FIELD + 1);
	CU_ASSERT(!result.entries && refused(1, "4095"));

	parse_repeated(GOOD, CONF_MAX_ENTRIES);
	CU_ASSERT(counted(CONF_MAX_ENTRIES, 0));
	parse_repeated(GOOD, CONF_MAX_ENTRIES + 9);
	CU_ASSERT(result.entries == CONF_MAX_ENTRIES && refused(CONF_MAX_ENTRIES + 1, "4096"));
	parse_repeated("bad\n" GOOD, 100);
	CU_ASSERT(counted(100, CONF_MAX_PROBLEMS + 1));

	memset(big, ' ', sizeof(big));
	*stpcpy(big, GOOD) = '#';
	parse_bytes(big, CONF_MAX_SIZE);
	CU_ASSERT(counted(1, 0));
	parse_bytes(big, CONF_MAX_SIZE + 1);
	CU_ASSERT(!result.entries && refused(0, "larger than"));
}

static void damage_to_one_line_spares_the_line_before(void)
{
	static const char damage[] = "\"\\# \t\r\n.0u\xff";
	unsigned int seed = 1;

	for (int round = 0; round < 20000; round++) {
		char text[] = GOOD GOOD;
		const size_t half = strlen(GOOD);

		for (int i = 0; i < 3; i++)
			text[half + rand_r(&seed) % half] = damage[rand_r(&seed) % strlen(damage)];
		parse_bytes(text, half + rand_r(&seed) % (half + 1));
		CU_ASSERT(result.entries >= 1 && (!result.problems || result.problem_line > 1));
	}
}

const struct test_case conf_cases[] = {
	CASE(spelling_makes_no_difference),
	CASE(fields_keep_their_text),
	CASE(kernel_and_nondefault_lines_are_skipped),
	CASE(a_bad_line_is_named_and_the_rest_is_kept),
	CASE(utf16_is_named),
	CASE(limits_are_exact),
	CASE(damage_to_one_line_spares_the_line_before),
	{ 0 },
};
