/*
 * What lets C++ call DAT without casts. <dat2/udat.h> includes it. No type and no function differs
 * from C's. With NUDAPL_PLAIN_CXX defined, it is left out.
 */
#ifndef DAT_CXX_HPP
#define DAT_CXX_HPP

/* Programs often include C headers inside extern "C". */
extern "C++" {

namespace nudapl_cxx
{

/* DAT's "const DAT_NAME_PTR" and "const DAT_PVOID" are not pointers to const, but are only read. */
inline char *name(const char *text)
{
	return const_cast<char *>(text);
}

inline void *data(const void *bytes)
{
	return const_cast<void *>(bytes);
}

/* If both are sets of the same flags, `type` is the enumeration that the calls take. */
template <class Left, class Right> struct flags {
};

/* Only an int is a mask, since any other type would be ambiguous with the built-in operator. */
template <class Set, class Mask> struct masked {
};
template <class Set> struct masked<Set, int> : flags<Set, Set> {
};

} /* namespace nudapl_cxx */

#define NUDAPL_FLAGS_(left, right, result)                                                         \
	namespace nudapl_cxx                                                                       \
	{                                                                                          \
	template <> struct flags<left, right> {                                                    \
		typedef result type;                                                               \
	};                                                                                         \
	}
#define NUDAPL_MORE_FLAGS_(set, more) NUDAPL_FLAGS_(set, more, set) NUDAPL_FLAGS_(more, set, set)
/* These are no templates, because gcc would prefer its built-in ones and then refuse those. */
#define NUDAPL_OWN_FLAGS_(set)                                                                     \
	NUDAPL_FLAGS_(set, set, set)                                                               \
	inline set &operator&=(set &flags, int mask)                                               \
	{                                                                                          \
		return flags = static_cast<set>(+flags & mask);                                    \
	}                                                                                          \
	inline set &operator|=(set &flags, int more)                                               \
	{                                                                                          \
		return flags = static_cast<set>(+flags | more);                                    \
	}

/* clang-format off */
NUDAPL_OWN_FLAGS_(DAT_MEM_PRIV_FLAGS)
NUDAPL_OWN_FLAGS_(DAT_COMPLETION_FLAGS)
NUDAPL_OWN_FLAGS_(DAT_CONNECT_FLAGS)
NUDAPL_OWN_FLAGS_(DAT_EVD_FLAGS)
NUDAPL_OWN_FLAGS_(DAT_EVD_STATE)
NUDAPL_OWN_FLAGS_(DAT_MEM_TYPE)
NUDAPL_OWN_FLAGS_(DAT_QOS)
NUDAPL_OWN_FLAGS_(DAT_CNO_PARAM_MASK)
NUDAPL_OWN_FLAGS_(DAT_CR_PARAM_MASK)
NUDAPL_OWN_FLAGS_(DAT_CSP_PARAM_MASK)
NUDAPL_OWN_FLAGS_(DAT_EVD_PARAM_MASK)
NUDAPL_OWN_FLAGS_(DAT_LMR_PARAM_MASK)
NUDAPL_OWN_FLAGS_(DAT_PSP_PARAM_MASK)
NUDAPL_OWN_FLAGS_(DAT_PZ_PARAM_MASK)
NUDAPL_OWN_FLAGS_(DAT_RMR_PARAM_MASK)
NUDAPL_OWN_FLAGS_(DAT_RSP_PARAM_MASK)
NUDAPL_OWN_FLAGS_(DAT_SRQ_PARAM_MASK)
/* clang-format on */

/* They are templates, so that a program's own operators come first. */
#if __cplusplus >= 201103L
template <class Left, class Right>
constexpr typename nudapl_cxx::flags<Left, Right>::type operator|(Left left, Right right)
{
	return static_cast<typename nudapl_cxx::flags<Left, Right>::type>(+left | +right);
}

template <class Left, class Right>
constexpr typename nudapl_cxx::flags<Left, Right>::type operator&(Left left, Right right)
{
	return static_cast<typename nudapl_cxx::flags<Left, Right>::type>(+left & +right);
}

/* For `flags & ~flag`. */
template <class Set, class Mask>
constexpr typename nudapl_cxx::masked<Set, Mask>::type operator&(Set set, Mask mask)
{
	return static_cast<Set>(+set & mask);
}
#endif
}

/* These are not overloads, so that each function still has one type and one address. */
#define dat_ia_openv(adapter, async_qlen, async_evd, ia, major, minor, thread_safe)                \
	dat_ia_openv(::nudapl_cxx::name(adapter), async_qlen, async_evd, ia, major, minor,         \
		     thread_safe)
#define dat_ep_connect(ep, address, conn_qual, timeout, size, bytes, qos, flags)                   \
	dat_ep_connect(ep, address, conn_qual, timeout, size, ::nudapl_cxx::data(bytes), qos, flags)
#define dat_ep_dup_connect(ep, connected_ep, timeout, size, bytes, qos)                            \
	dat_ep_dup_connect(ep, connected_ep, timeout, size, ::nudapl_cxx::data(bytes), qos)
#define dat_ep_common_connect(ep, address, timeout, size, bytes)                                   \
	dat_ep_common_connect(ep, address, timeout, size, ::nudapl_cxx::data(bytes))
#define dat_cr_accept(cr, ep, size, bytes) dat_cr_accept(cr, ep, size, ::nudapl_cxx::data(bytes))
#define dat_cr_reject(cr, size, bytes) dat_cr_reject(cr, size, ::nudapl_cxx::data(bytes))

#endif
