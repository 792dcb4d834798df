#include "memory.h"

#include <stdlib.h>

#include "dispatch.h"

/* An object whose place is in doubt stays unknown, and then no rule that names it holds. */
static cl_mem track_memory(cl_mem handle) {
    cl_uint type;
    cl_ulong flags;
    size_t size, offset = 0;
    void *host = NULL;
    cl_mem parent_handle;
    if (!handle || !QUERY(clGetMemObjectInfo, handle, CL_MEM_TYPE, type) ||
        !QUERY(clGetMemObjectInfo, handle, CL_MEM_FLAGS, flags) ||
        !QUERY(clGetMemObjectInfo, handle, CL_MEM_SIZE, size) ||
        !QUERY(clGetMemObjectInfo, handle, CL_MEM_ASSOCIATED_MEMOBJECT, parent_handle))
        return handle;
    const Memory *parent = object_find(parent_handle, OBJECT_MEMORY);
    if (parent_handle && (!parent || !QUERY(clGetMemObjectInfo, handle, CL_MEM_OFFSET, offset))) return handle;
    if (!parent && flags & CL_MEM_USE_HOST_PTR && !QUERY(clGetMemObjectInfo, handle, CL_MEM_HOST_PTR, host))
        return handle;

    Memory *memory = malloc(sizeof *memory);
    if (!memory) return handle;
    memory->object = (Object){.kind = OBJECT_MEMORY, .handle = handle, .destroy = free};
    if (!object_track(&memory->object)) return handle;
    Extent *extent = &memory->extent;
    extent->is_image = type != CL_MEM_OBJECT_BUFFER;
    extent->host_can_read = !(flags & (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS));
    extent->allocation = parent ? parent->extent.allocation : host ? 0 : memory->object.serial;
    extent->origin = parent ? parent->extent.origin + offset : (uintptr_t)host;
    extent->size = parent && extent->is_image ? parent->extent.size : size;
    return handle;
}

cl_mem hook_clCreateBuffer(cl_context context, cl_ulong flags, size_t size, void *host, cl_int *error) {
    return track_memory(NEXT(clCreateBuffer, context, flags, size, host, error));
}

cl_mem hook_clCreateBufferWithProperties(cl_context context, const cl_ulong *properties, cl_ulong flags, size_t size,
                                         void *host, cl_int *error) {
    cl_mem handle = NEXT(clCreateBufferWithProperties, context, properties, flags, size, host, error);
    /* Properties can import another API's memory, which might be shared in ways that the layer cannot see. */
    return properties && *properties ? handle : track_memory(handle);
}

cl_mem hook_clCreateSubBuffer(cl_mem parent, cl_ulong flags, cl_uint type, const void *region, cl_int *error) {
    return track_memory(NEXT(clCreateSubBuffer, parent, flags, type, region, error));
}

cl_mem hook_clCreateImage(cl_context context, cl_ulong flags, const cl_image_format *format,
                          const cl_image_desc *description, void *host, cl_int *error) {
    return track_memory(NEXT(clCreateImage, context, flags, format, description, host, error));
}

cl_mem hook_clCreateImageWithProperties(cl_context context, const cl_ulong *properties, cl_ulong flags,
                                        const cl_image_format *format, const cl_image_desc *description, void *host,
                                        cl_int *error) {
    cl_mem handle = NEXT(clCreateImageWithProperties, context, properties, flags, format, description, host, error);
    return properties && *properties ? handle : track_memory(handle);
}

cl_mem hook_clCreateImage2D(cl_context context, cl_ulong flags, const cl_image_format *format, size_t width,
                            size_t height, size_t row_pitch, void *host, cl_int *error) {
    return track_memory(NEXT(clCreateImage2D, context, flags, format, width, height, row_pitch, host, error));
}

cl_mem hook_clCreateImage3D(cl_context context, cl_ulong flags, const cl_image_format *format, size_t width,
                            size_t height, size_t depth, size_t row_pitch, size_t slice_pitch, void *host,
                            cl_int *error) {
    return track_memory(
        NEXT(clCreateImage3D, context, flags, format, width, height, depth, row_pitch, slice_pitch, host, error));
}

cl_int hook_clRetainMemObject(cl_mem handle) {
    object_retain(handle);
    return NEXT(clRetainMemObject, handle);
}

cl_int hook_clReleaseMemObject(cl_mem handle) {
    object_release(handle);
    return NEXT(clReleaseMemObject, handle);
}

static cl_sampler track_sampler(cl_sampler handle) {
    Object *sampler = handle ? malloc(sizeof *sampler) : NULL;
    if (sampler) {
        *sampler = (Object){.kind = OBJECT_SAMPLER, .handle = handle, .destroy = free};
        object_track(sampler);
    }
    return handle;
}

cl_sampler hook_clCreateSampler(cl_context context, cl_uint normalized, cl_uint addressing, cl_uint filter,
                                cl_int *error) {
    return track_sampler(NEXT(clCreateSampler, context, normalized, addressing, filter, error));
}

cl_sampler hook_clCreateSamplerWithProperties(cl_context context, const cl_ulong *properties, cl_int *error) {
    return track_sampler(NEXT(clCreateSamplerWithProperties, context, properties, error));
}

cl_int hook_clRetainSampler(cl_sampler handle) {
    object_retain(handle);
    return NEXT(clRetainSampler, handle);
}

cl_int hook_clReleaseSampler(cl_sampler handle) {
    object_release(handle);
    return NEXT(clReleaseSampler, handle);
}
