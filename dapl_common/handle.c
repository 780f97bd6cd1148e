/* The calls that take any kind of handle. */
#include "dapl_common/calls.h"
#include "dapl_common/ia.h"

DAT_RETURN set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context)
{
	struct ia *ia = enter_any(handle);

	if (!ia)
		return BAD_HANDLE(1);
	((struct object *)handle)->context = context;
	return leave(ia, DAT_SUCCESS);
}

DAT_RETURN get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT *context)
{
	struct ia *ia = enter_any(handle);

	if (!ia)
		return BAD_HANDLE(1);
	if (!context)
		return leave(ia, BAD_ARGUMENT(2));
	*context = ((struct object *)handle)->context;
	return leave(ia, DAT_SUCCESS);
}

DAT_RETURN get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE *type)
{
	struct ia *ia = enter_any(handle);

	if (!ia)
		return BAD_HANDLE(1);
	if (!type)
		return leave(ia, BAD_ARGUMENT(2));
	*type = object_kind(handle);
	return leave(ia, DAT_SUCCESS);
}
