/* An ordinary OpenCL program. It prints a checksum of an image that its arguments describe: SEED WIDTH HEIGHT. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static const char *source = "kernel void brighten(global const uchar *in, global uchar *out, int width) {\n"
                            "    int i = get_global_id(1) * width + get_global_id(0);\n"
                            "    out[i] = add_sat(in[i], (uchar)(i % width));\n"
                            "}\n";

int main(int count, char **words) {
    if (count != 4) return 2;
    size_t size[] = {atoi(words[2]), atoi(words[3])}, bytes = size[0] * size[1];
    cl_int width = size[0];
    unsigned char *pixels = malloc(bytes);
    srand(atoi(words[1]));
    for (size_t i = 0; i < bytes; i++) pixels[i] = rand();

    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 3;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 1, &device, "", NULL, NULL)) return 4;
    cl_kernel kernel = clCreateKernel(program, "brighten", NULL);
    cl_mem in = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, pixels, NULL);
    cl_mem out = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof in, &in);
    clSetKernelArg(kernel, 1, sizeof out, &out);
    clSetKernelArg(kernel, 2, sizeof width, &width);
    for (int turn = 0; turn < 10; turn++)
        if (clEnqueueNDRangeKernel(queue, kernel, 2, NULL, size, NULL, 0, NULL, NULL)) return 5;
    if (clEnqueueReadBuffer(queue, out, CL_TRUE, 0, bytes, pixels, 0, NULL, NULL)) return 6;

    unsigned checksum = 0;
    for (size_t i = 0; i < bytes; i++) checksum = checksum * 31 + pixels[i];
    printf("%08x\n", checksum);
    return 0;
}
