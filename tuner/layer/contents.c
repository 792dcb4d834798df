#include "contents.h"

#include "dispatch.h"

/* By its type, since rusticl gives 1 for an extent that an image lacks, where the specification says 0. */
static bool has_extent(cl_uint type, cl_uint extent) {
    bool is_stack = type == CL_MEM_OBJECT_IMAGE2D_ARRAY, is_volume = type == CL_MEM_OBJECT_IMAGE3D;
    if (extent == CL_IMAGE_HEIGHT) return type == CL_MEM_OBJECT_IMAGE2D || is_stack || is_volume;
    if (extent == CL_IMAGE_DEPTH) return is_volume;
    return extent == CL_IMAGE_WIDTH || type == CL_MEM_OBJECT_IMAGE1D_ARRAY || is_stack;
}

Content content_of(const Argument *memory) {
    static const cl_uint extents[] = {CL_IMAGE_WIDTH, CL_IMAGE_HEIGHT, CL_IMAGE_DEPTH, CL_IMAGE_ARRAY_SIZE};
    Content content = {.bytes = memory->extent.size, .shape = {1, 1, 1}};
    if (!memory->extent.is_image || !argument_is_usable(memory)) return content;
    (void)QUERY(clGetMemObjectInfo, memory->handle, CL_MEM_TYPE, content.image_type);
    (void)QUERY(clGetImageInfo, memory->handle, CL_IMAGE_FORMAT, content.format);
    (void)QUERY(clGetImageInfo, memory->handle, CL_IMAGE_ELEMENT_SIZE, content.bytes);
    for (size_t i = 0, extent; i < sizeof extents / sizeof *extents; i++) {
        if (!has_extent(content.image_type, extents[i]) || !QUERY(clGetImageInfo, memory->handle, extents[i], extent))
            continue;
        content.shape[content.axes++] = extent;
        content.bytes *= extent;
    }
    return content;
}

bool is_first_use(const Kernel *kernel, cl_uint index) {
    for (cl_uint i = 0; i < index; i++)
        if (kernel->arguments[i].serial == kernel->arguments[index].serial) return false;
    return kernel->arguments[index].kind == ARGUMENT_MEMORY;
}

uint64_t snapshot_bytes(const Kernel *kernel) {
    uint64_t bytes = 0;
    for (cl_uint i = 0; i < kernel->argument_count; i++)
        if (is_first_use(kernel, i)) bytes += content_of(&kernel->arguments[i]).bytes;
    return bytes;
}
