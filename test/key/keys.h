/* Keys for the cases. An adapter takes the setting as it is when it is opened. */
#ifndef TEST_KEY_KEYS_H
#define TEST_KEY_KEYS_H

#include "tools/datcheck/fixture.h"

#define KEY_SETTING "NUDAPL_TCP_KEY_FILE"
#define OUR_KEY "00112233445566778899aabbccddeeff0123456789abcdef02468ace13579bdf"
#define OTHER_KEY "00112233445566778899aabbccddeeff0123456789abcdef02468ace13579bde"

/* Writes a file in the working directory, in place, with this mode. */
void write_file(const char *name, const void *bytes, size_t size, mode_t mode);
/* Opens a side with a key file of that name and text, or without a key if the name is NULL. */
void open_with_key(struct side *side, const char *name, const char *text);
/* Opens both sides with OUR_KEY; the server listens. */
void open_keyed_pair(void);

#endif
