/* Parses dat.conf. It allocates nothing, does no I/O and keeps no state between calls. */
#include "dat/conf.h"

#include <stdarg.h>
#include <string.h>
#include <strings.h>

enum field {
	FIELD_NAME,
	FIELD_API,
	FIELD_THREADS,
	FIELD_DEFAULT,
	FIELD_LIBRARY,
	FIELD_PROVIDER,
	FIELD_PARAMS,
	FIELD_PLATFORM,
	FIELD_COUNT
};

struct parser {
	const struct conf_sink *sink;
	unsigned int line, entries, problems;
	const char *next, *end; /* what is left of the line */
};

/* A field as it is written, without its quotes. */
struct token {
	const char *start, *end;
	bool quoted;
};

/* Returns false, so that a check can fail and report in one statement. */
__attribute__((format(printf, 2, 3))) static bool refuse(struct parser *parser, const char *format,
							 ...)
{
	const struct conf_sink *sink = parser->sink;
	char cause[256];
	va_list args;

	if (parser->problems++ == CONF_MAX_PROBLEMS)
		sink->problem(sink->context, 0, "further bad lines are skipped without a message");
	if (parser->problems > CONF_MAX_PROBLEMS)
		return false;
	va_start(args, format);
	vsnprintf(cause, sizeof(cause), format, args);
	va_end(args);
	sink->problem(sink->context, parser->line, cause);
	return false;
}

static bool is_blank(char c)
{
	return c == ' ' || c == '\t';
}

static bool scan_quoted(struct parser *parser, struct token *token)
{
	const char *c = parser->next + 1;

	*token = (struct token){ .start = c, .quoted = true };
	for (; c < parser->end && *c != '"'; c++) {
		if (*c == '\\' && c + 1 < parser->end)
			c++;
	}
	if (c == parser->end)
		return refuse(parser, "the closing quote (\") is missing");
	token->end = c;
	parser->next = c + 1;
	return true;
}

/* Refuses what would otherwise pass for text, and quietly change what the line means. */
static bool scan_bare(struct parser *parser, struct token *token, size_t field)
{
	const char *c = parser->next;
	const bool path = field == FIELD_LIBRARY && *c == '/';

	if (*c == '\'')
		return refuse(parser, "field %zu is in single quotes: use \"", field + 1);
	for (; c < parser->end && !is_blank(*c); c++) {
		const unsigned char byte = (unsigned char)*c;

		if (byte == '"')
			return refuse(parser, "field %zu has a quote (\") inside it", field + 1);
		if (byte < ' ' || byte == 0x7f)
			return refuse(parser, "field %zu has the control character 0x%02x",
				      field + 1, byte);
		if (byte > 0x7f && !path)
			return refuse(parser,
				      "field %zu has a character that is not ASCII, such as a "
				      "curly quote or a no-break space: retype it, or put it in \"",
				      field + 1);
	}
	*token = (struct token){ .start = parser->next, .end = c };
	parser->next = c;
	return true;
}

/* Returns true for a line that has exactly the fields of an entry. */
static bool split(struct parser *parser, struct token tokens[FIELD_COUNT])
{
	size_t count;

	for (count = 0;; count++) {
		struct token token = { 0 };

		while (parser->next < parser->end && is_blank(*parser->next))
			parser->next++;
		if (parser->next == parser->end || *parser->next == '#')
			break;
		if (*parser->next == '"' ? !scan_quoted(parser, &token)
					 : !scan_bare(parser, &token, count))
			return false;
		if (token.end - token.start > CONF_MAX_FIELD)
			return refuse(parser, "field %zu is longer than %d bytes", count + 1,
				      CONF_MAX_FIELD);
		if (count < FIELD_COUNT)
			tokens[count] = token;
	}
	if (count && count != FIELD_COUNT)
		refuse(parser,
		       "expected %d fields on one line, found %zu (name, version, thread safety, "
		       "default, library, provider version, \"ia params\", \"platform params\")",
		       FIELD_COUNT, count);
	return count == FIELD_COUNT;
}

static const char *unescape(const struct token *token, char text[CONF_MAX_FIELD + 1])
{
	char *out = text;

	for (const char *c = token->start; c < token->end; c++) {
		if (token->quoted && *c == '\\')
			c++;
		*out++ = *c;
	}
	*out = '\0';
	return text;
}

/* Reads up to nine digits and the character that ends them. Returns what follows, or NULL. */
static const char *read_number(const char *text, char terminator, DAT_UINT32 *number)
{
	const size_t digits = strspn(text, "0123456789");

	if (!digits || digits > 9 || text[digits] != terminator)
		return NULL;
	*number = 0;
	for (size_t i = 0; i < digits; i++)
		*number = *number * 10 + (DAT_UINT32)(text[i] - '0');
	return text + digits + 1;
}

static bool read_version(const char *text, DAT_UINT32 *major, DAT_UINT32 *minor)
{
	text = read_number(text, '.', major);
	return text && read_number(text, '\0', minor);
}

static bool read_name(struct parser *parser, const char *text, DAT_PROVIDER_INFO *info)
{
	if (!name_is_valid(text))
		return refuse(parser, "the name must have 1 to %d bytes", DAT_NAME_MAX_LENGTH - 1);
	memcpy(info->ia_name, text, strlen(text) + 1);
	return true;
}

static bool read_api(struct parser *parser, const char *text, DAT_PROVIDER_INFO *info, bool *user)
{
	*user = *text == 'u' || *text == 'U';
	if ((*user || *text == 'k' || *text == 'K') &&
	    read_version(text + 1, &info->dapl_version_major, &info->dapl_version_minor))
		return true;
	return refuse(parser, "expected a version such as u2.0, found \"%.40s\"", text);
}

/* Reads a keyword, or its opposite that begins with "non". */
static bool read_choice(struct parser *parser, const char *text, const char *keyword, bool *chosen)
{
	*chosen = strncasecmp(text, "non", 3) != 0;
	if (strcasecmp(*chosen ? text : text + 3, keyword) == 0)
		return true;
	return refuse(parser, "expected %s or non%s, found \"%.40s\"", keyword, keyword, text);
}

/* Nothing uses this field, but a bad one shows that the others have shifted. */
static bool check_provider(struct parser *parser, const char *text)
{
	const char *dot = strchr(text, '.');
	DAT_UINT32 major, minor;

	if (dot && dot != text && read_version(dot + 1, &major, &minor))
		return true;
	return refuse(parser, "expected a provider version such as dapl.2.0, found \"%.40s\"",
		      text);
}

static void parse_line(struct parser *parser)
{
	struct token tokens[FIELD_COUNT] = { 0 };
	bool user = false, thread_safe = false, is_default = false;

	if (!split(parser, tokens))
		return;

	char text[CONF_MAX_FIELD + 1] = "", library[CONF_MAX_FIELD + 1];
	struct entry entry = { .line = parser->line };

	if (!read_name(parser, unescape(&tokens[FIELD_NAME], text), &entry.info) ||
	    !read_api(parser, unescape(&tokens[FIELD_API], text), &entry.info, &user) ||
	    !read_choice(parser, unescape(&tokens[FIELD_THREADS], text), "threadsafe",
			 &thread_safe) ||
	    !read_choice(parser, unescape(&tokens[FIELD_DEFAULT], text), "default", &is_default) ||
	    !check_provider(parser, unescape(&tokens[FIELD_PROVIDER], text)))
		return;
	entry.info.is_thread_safe = thread_safe ? DAT_TRUE : DAT_FALSE;
	entry.library = unescape(&tokens[FIELD_LIBRARY], library);
	entry.params = unescape(&tokens[FIELD_PARAMS], text);
	if (!*entry.library)
		refuse(parser, "the library's name is empty");
	else if (user && is_default && parser->entries++ < CONF_MAX_ENTRIES)
		parser->sink->entry(parser->sink->context, &entry);
}

void conf_parse(const char *text, size_t size, const struct conf_sink *sink)
{
	static const char byte_order_mark[] = { '\xef', '\xbb', '\xbf' };
	struct parser parser = { .sink = sink };
	const char *const end = text + size;

	if (size > CONF_MAX_SIZE) {
		refuse(&parser, "larger than %d bytes, so all of it is ignored", CONF_MAX_SIZE);
		return;
	}
	if (memchr(text, '\0', size)) {
		refuse(&parser, "has NUL bytes, as UTF-16 does, so all of it is ignored: "
				"save it as UTF-8");
		return;
	}
	if (size >= sizeof(byte_order_mark) &&
	    !memcmp(text, byte_order_mark, sizeof(byte_order_mark)))
		text += sizeof(byte_order_mark);

	while (text < end && parser.entries <= CONF_MAX_ENTRIES) {
		parser.line++;
		parser.next = text;
		while (text < end && *text != '\n' && *text != '\r')
			text++;
		parser.end = text;
		parse_line(&parser);
		if (text < end && *text == '\r')
			text++;
		if (text < end && *text == '\n')
			text++;
	}
	if (parser.entries > CONF_MAX_ENTRIES) {
		parser.problems = 0; /* this one is reported however many came before */
		refuse(&parser, "more than %d entries: the rest of the file is ignored",
		       CONF_MAX_ENTRIES);
	}
}
