/* An adapter's key: loading the library that does TLS, if one is set. */
#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

#include <dapl/kit/library.h>
#include <dapl/kit/log.h>
#include <dapl/kit/settings.h>

#include "providers/tcp/tcp.h"

static const struct tls_ops *load_tls(const struct dapl_ia *ia)
{
	char path[PATH_MAX];

	if (!library_beside(TLS_LIBRARY, path)) {
		log_error("%s: cannot use NUDAPL_TCP_KEY_FILE: this NuDAPL was built without "
			  "OpenSSL, or installed without " TLS_LIBRARY
			  " (libnudapl2-tls on Debian)",
			  ia->name);
		return NULL;
	}

	void *library = library_open(path);
	const struct tls_ops *ops = library ? dlsym(library, TLS_SYMBOL) : NULL;
	if (ops && strcmp(ops->release, NUDAPL_VERSION) == 0)
		return ops;
	log_error("%s: cannot use NUDAPL_TCP_KEY_FILE, which needs OpenSSL and %s: %s", ia->name,
		  path, ops ? "that is of another release" : dlerror());
	return NULL;
}

DAT_RETURN key_open(struct tcp *tcp)
{
	const char *path = setting_text(SETTING_TCP_KEY_FILE);
	const char *ignored = path ? NULL : getenv(settings[SETTING_TCP_KEY_FILE].name);

	if (ignored && *ignored) {
		log_error(
			"%s: cannot use NUDAPL_TCP_KEY_FILE: a program that is setuid or has file "
			"capabilities reads no setting, and will not go on without the key",
			tcp->ia->name);
		return DAPL_NOT_SUPPORTED;
	}
	dapl_ia_describe(tcp->ia, NUDAPL_ATTR_TCP_ENCRYPTION, path ? ENCRYPTION : "none");
	if (!path)
		return DAT_SUCCESS;
	tcp->tls = load_tls(tcp->ia);
	if (!tcp->tls)
		return DAPL_NOT_SUPPORTED;
	exchanges_init(&tcp->exchanges, tcp->ia);

	const DAT_RETURN status = dapl_errands_open(tcp->ia);
	return status ? status : tcp->tls->keys_open(tcp->ia->name, path, &tcp->keys);
}

void key_close(struct tcp *tcp)
{
	if (tcp->keys)
		tcp->tls->keys_close(tcp->keys);
}
