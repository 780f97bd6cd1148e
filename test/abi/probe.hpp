/*
 * Prints facts about whichever DAT headers are on the include path. It is C++ because C++ can
 * name a type. run.sh writes the list of facts.
 */
#include <cxxabi.h>
#include <netinet/in.h>
#include <stdint.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <string>
#include <typeinfo>

/* typeid drops a top-level const, so ask about a pointer. */
template <class T> std::string type_name()
{
	const std::string name = abi::__cxa_demangle(typeid(T *).name(), nullptr, nullptr, nullptr);

	return name.back() == '*' ? name.substr(0, name.size() - 1) : name;
}

/* A macro's nth argument. Cast to any type, it gives a value that shows which one it was. */
struct argument {
	uint64_t value;

	explicit argument(int n) : value(0xc1c2c3c4c5c6c700 + n)
	{
	}

	template <class T> operator T() const
	{
		T result{};

		memcpy(&result, &value, std::min(sizeof(result), sizeof(value)));
		return result;
	}
};

template <class T> std::string describe(const T &value)
{
	std::string text = type_name<T>() + " ";
	char digits[3];

	for (size_t i = 0; i < sizeof(value); i++) {
		snprintf(digits, sizeof(digits), "%02x", ((const unsigned char *)&value)[i]);
		text += digits;
	}
	return text;
}

inline std::string describe(const std::string &text)
{
	return text;
}

/* Stands in for a function, or a pointer to one, that a macro calls. */
struct callee {
	std::string name;

	template <class... T> std::string operator()(T... arguments) const
	{
		return (name + ... + (", " + describe(arguments)));
	}

	const callee &operator*() const
	{
		return *this;
	}
};

#define DAT_HANDLE_TO_PROVIDER(handle) (&table)

#include <dat2/udat.h>

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>

#define QUOTE(...) #__VA_ARGS__
#define TYPE(...) printf("%s: %s\n", #__VA_ARGS__, type_name<__VA_ARGS__>().c_str())
#define LAYOUT(type) printf("%s: size %zu, alignment %zu\n", #type, sizeof(type), alignof(type))
#define FIELD(type, path)                                                                          \
	printf("%s.%s: offset %zu, size %zu, %s\n", #type, #path, offsetof(type, path),            \
	       sizeof(((type *)0)->path), type_name<decltype(((type *)0)->path)>().c_str())
#define VALUE(name, ...) printf("%s: %s\n", name, describe(__VA_ARGS__).c_str())
#define ALIAS(macro) printf("%s: %s\n", #macro, QUOTE(macro))
