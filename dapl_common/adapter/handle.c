/* The calls for any kind of handle. Programs make them for each event, so they take no lock. */
#include "dapl_common/object/calls.h"
#include "dapl_common/object/ia.h"

static bool is_live(const struct object *object)
{
	/* Pairs with the store in object_new(). */
	return handle_is_pointer(object) && load_acquire(&object->tag) - TAG_BASE < KIND_COUNT &&
	       object->ia->runtime.process == process_generation && thread_may_enter();
}

DAT_RETURN set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context)
{
	struct object *object = handle;

	if (!is_live(object))
		return BAD_HANDLE(1);
	/* Pairs with the load below, for a context that points at something. */
	store_release(&object->context, context.as_64);
	return DAT_SUCCESS;
}

DAT_RETURN get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT *context)
{
	const struct object *object = handle;

	if (!is_live(object))
		return BAD_HANDLE(1);
	if (!context)
		return BAD_ARGUMENT(2);
	context->as_64 = load_acquire(&object->context);
	return DAT_SUCCESS;
}

DAT_RETURN get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE *type)
{
	if (!is_live(handle))
		return BAD_HANDLE(1);
	if (!type)
		return BAD_ARGUMENT(2);
	*type = object_kind(handle);
	return DAT_SUCCESS;
}
