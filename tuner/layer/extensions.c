/* Functions that a program looks up by name lead straight to the driver. The layer stands in for those that it knows
 * to change a kernel. If the program gets any other that could change a tracked object, all winners are turned off.
 *
 * The other functions of the registry leave those objects as they are. What they create is unknown to the layer, so no
 * rule holds for it, and a command buffer records the original kernel. */
#include <string.h>

#include "dispatch.h"
#include "kernels.h"
#include "queues.h"

static _Atomic(void *) intel_pointer, arm_pointer, device_address, arm_information;

static cl_int set_intel_pointer(cl_kernel kernel, cl_uint index, const void *pointer) {
    kernel_forget_argument(kernel, index);
    return ((clSetKernelArgSVMPointer_type *)intel_pointer)(kernel, index, pointer);
}

static cl_int set_arm_pointer(cl_kernel kernel, cl_uint index, const void *pointer) {
    kernel_forget_argument(kernel, index);
    return ((clSetKernelArgSVMPointer_type *)arm_pointer)(kernel, index, pointer);
}

static cl_int set_device_address(cl_kernel kernel, cl_uint index, cl_ulong address) {
    kernel_forget_argument(kernel, index);
    return ((cl_int(*)(cl_kernel, cl_uint, cl_ulong))device_address)(kernel, index, address);
}

static cl_int set_arm_information(cl_kernel kernel, cl_uint property, size_t size, const void *value) {
    kernel_leave_alone(kernel);
    return ((clSetKernelExecInfo_type *)arm_information)(kernel, property, size, value);
}

static const struct {
    const char *name;
    _Atomic(void *) *original;
    void *hook;
} setters[] = {
    {"clSetKernelArgMemPointerINTEL", &intel_pointer, set_intel_pointer},
    {"clSetKernelArgSVMPointerARM", &arm_pointer, set_arm_pointer},
    {"clSetKernelArgDevicePointerEXT", &device_address, set_device_address},
    {"clSetKernelExecInfoARM", &arm_information, set_arm_information},
};

static bool starts_with(const char *name, const char *start) { return strncmp(name, start, strlen(start)) == 0; }

/* Some drivers also hand out OpenCL's core functions. */
static bool may_change_tracked_objects(const char *name) {
    if (strstr(name, "FunctionAddress")) return true; /* It would hand out any other. */
    if (starts_with(name, "clGet") || starts_with(name, "clCreate") || starts_with(name, "clEnqueue") ||
        starts_with(name, "clCommand") || strcmp(name, "clSetProgramSpecializationConstant") == 0)
        return false;
    return strstr(name, "Kernel") || strstr(name, "Program") || strstr(name, "MemObject") || strstr(name, "Sampler");
}

static void *hand_out(const char *name, void *function) {
    if (!function || !name) return function;
    for (size_t i = 0; i < sizeof setters / sizeof *setters; i++) {
        if (strcmp(name, setters[i].name) != 0) continue;
        /* A hook can serve only the first driver that is asked. */
        void *earlier = NULL;
        if (function == setters[i].hook || atomic_compare_exchange_strong(setters[i].original, &earlier, function) ||
            earlier == function)
            return setters[i].hook;
    }
    if (may_change_tracked_objects(name)) kernels_leave_alone();
    if (strstr(name, "CommandQueue")) queues_may_be_unknown();
    return function;
}

void *hook_clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name) {
    return hand_out(name, NEXT(clGetExtensionFunctionAddressForPlatform, platform, name));
}

void *hook_clGetExtensionFunctionAddress(const char *name) {
    return hand_out(name, NEXT_FOR(NULL, clGetExtensionFunctionAddress)(name));
}
