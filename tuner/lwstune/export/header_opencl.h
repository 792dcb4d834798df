/* ---- Descriptions that OpenCL gives, where its header has been included ---- */

#ifdef CL_VERSION_1_1
/* Room for a device's names. */
typedef struct {
    char platform[256], device[256], driver[1024], version[256];
} lwstune_names;

/* Fills in the call's device and driver, which then point into `names`. Gives 0, and the call finds nothing, if the
 * driver does not answer. Under an environment variable that changes its builds, a driver counts as another one. */
static inline int lwstune_set_device(lwstune_call *call, cl_device_id device, lwstune_names *names) {
    cl_platform_id platform;
    cl_uint units;
    call->driver = NULL;
#ifdef CL_VERSION_1_2
    cl_device_id whole;
    while (!clGetDeviceInfo(device, CL_DEVICE_PARENT_DEVICE, sizeof whole, &whole, NULL) && whole) device = whole;
#endif
    if (clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL) ||
        clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof names->platform, names->platform, NULL) ||
        clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof names->device, names->device, NULL) ||
        clGetDeviceInfo(device, CL_DRIVER_VERSION, sizeof names->driver, names->driver, NULL) ||
        clGetDeviceInfo(device, CL_DEVICE_VERSION, sizeof names->version, names->version, NULL) ||
        clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL))
        return 0;
    size_t end = strlen(names->driver);
    while (end && !*lwstune_skip_spaces(names->driver + end - 1)) --end;
    for (size_t n = 0; n < sizeof lwstune_build_variables / sizeof *lwstune_build_variables; ++n) {
        const char *name = lwstune_build_variables[n], *value = getenv(name);
        if (value && *value)
            end += (size_t)snprintf(names->driver + end, sizeof names->driver - end, " %s=%s", name, value);
        if (end >= sizeof names->driver) return 0;
    }
    call->platform = names->platform;
    call->device = names->device;
    call->driver = names->driver;
    call->device_version = names->version;
    call->compute_units = units;
    return 1;
}

/* Describes any buffer or image: a sub-buffer, or memory that the host lends, too. Zeros if the driver fails. */
static inline lwstune_buffer lwstune_buffer_of(cl_mem memory) {
    const lwstune_buffer unknown = {NULL, NULL, 0, 0};
    lwstune_buffer buffer = {memory, NULL, 0, 0};
    if (clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof buffer.size, &buffer.size, NULL)) return unknown;
    for (cl_mem parent = NULL; memory; memory = parent) {
        size_t origin;
        void *lent;
        if (clGetMemObjectInfo(memory, CL_MEM_OFFSET, sizeof origin, &origin, NULL) ||
            clGetMemObjectInfo(memory, CL_MEM_HOST_PTR, sizeof lent, &lent, NULL) ||
            clGetMemObjectInfo(memory, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof parent, &parent, NULL))
            return unknown;
        /* All that the host lends counts as one allocation, in which a buffer starts at its address. */
        int is_lent = lent && !parent;
        buffer.parent = is_lent ? (const void *)(uintptr_t)1 : (const void *)memory;
        buffer.origin += is_lent ? (size_t)(uintptr_t)lent : origin;
    }
    return buffer;
}
#endif
