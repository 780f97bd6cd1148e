/* What the verbs cases set and observe beyond datcheck's fixture. */
#ifndef TEST_VERBS_PROBE_H
#define TEST_VERBS_PROBE_H

#include "tools/datcheck/fixture.h"

/* An environment variable, for the adapters that are opened from now on. */
void set(const char *name, const char *value);
/* NULL if the side's adapter has no such attribute. */
const char *named_attribute(const struct side *side, const char *name);
uint64_t counter(const struct side *side, DAT_IA_COUNTERS which);
/* If the side is our ucm, gives its contact the only form of address that Debian's knows. */
void use_legacy_address(struct side *side);

#endif
