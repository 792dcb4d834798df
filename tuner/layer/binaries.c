#include "binaries.h"

#include "dispatch.h"

size_t devices_of(cl_program program, cl_device_id devices[MAX_DEVICES]) {
    cl_uint count;
    bool known = QUERY(clGetProgramInfo, program, CL_PROGRAM_NUM_DEVICES, count) && count <= MAX_DEVICES &&
                 !NEXT(clGetProgramInfo, program, CL_PROGRAM_DEVICES, count * sizeof *devices, devices, NULL);
    return known ? count : 0;
}

size_t binary_sizes(cl_program program, cl_device_id devices[MAX_DEVICES], size_t sizes[MAX_DEVICES]) {
    size_t count = devices_of(program, devices);
    return NEXT(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, count * sizeof *sizes, sizes, NULL) ? 0 : count;
}

Text binary_of(cl_program program, cl_device_id device) {
    cl_device_id devices[MAX_DEVICES];
    size_t sizes[MAX_DEVICES], count = binary_sizes(program, devices, sizes);
    char *binaries[MAX_DEVICES] = {0};
    Text binary = {0};
    for (size_t i = 0; i < count; i++)
        if (devices[i] == device && !binary.data) binaries[i] = text_extend(&binary, sizes[i]);
    if (binary.size && NEXT(clGetProgramInfo, program, CL_PROGRAM_BINARIES, count * sizeof *binaries, binaries, NULL))
        text_free(&binary);
    return binary;
}
