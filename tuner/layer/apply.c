/* Launches a winner if a rule holds, and otherwise, or on any error, the program's own launch. */
#include "callbacks.h"
#include "dispatch.h"
#include "record.h"
#include "rules.h"

static cl_int enqueue(const Launch *launch, cl_kernel kernel, cl_uint axes, const lwstune_geometry *geometry) {
    const size_t *offset = geometry->offset[0] | geometry->offset[1] | geometry->offset[2] ? geometry->offset : NULL;
    const size_t *local_size = geometry->local_size[0] ? geometry->local_size : NULL;
    return NEXT(clEnqueueNDRangeKernel, launch->queue, kernel, axes, offset, geometry->size, local_size,
                launch->wait_count, launch->waits, launch->event);
}

/* Locks a rewrite, and builds it if need be. In a callback it does neither, and returns false, if that means waiting.
 */
static bool take_rewrite(Rewrite *rewrite, const Launch *launch, const lwstune_launch *step) {
    if (!driver_lock_take(&rewrite->lock)) return false;
    if (!rewrite->build_was_tried && !is_in_callback())
        rewrite_build(rewrite, launch->kernel->program->context, launch->entry->device, step->argument_count);
    if (rewrite->build_was_tried) return true;
    pthread_mutex_unlock(&rewrite->lock);
    return false;
}

/* Gives back the rewrite, if the rule has one. */
static cl_int apply(const Rule *rule, const lwstune_launch *step, Rewrite *rewrite, Launch launch) {
    const Kernel *kernel = launch.kernel;
    cl_int error = CL_SUCCESS;
    Recording recording;
    recording_begin(&recording, &launch, rule, CL_SUCCESS);
    Given given = {kernel->arguments, kernel->argument_count, kernel->object.serial, kernel->changes};
    if (rewrite) error = rewrite_set_arguments(rewrite, step->arguments, launch.geometry.size, given);
    if (!error)
        error = enqueue(&launch, rewrite ? rewrite->kernel : kernel->object.handle, step->axes, &step->geometry);
    if (rewrite) pthread_mutex_unlock(&rewrite->lock);
    recording_end(&recording, &launch, error);
    return error;
}

static cl_int apply_or_pass_on(Launch *launch) {
    lwstune_launch step;
    Rule *rule = launch->kernel->has_hidden_state ? NULL : find_rule(launch, &step);
    cl_int failure = rule ? rule->error : CL_SUCCESS;
    Rewrite *rewrite = rule && !failure && step.build ? &launch->entry->rewrites[step.build - 1] : NULL;
    if (rewrite && !take_rewrite(rewrite, launch, &step)) rule = NULL;
    if (rule && !failure && (failure = apply(rule, &step, rewrite, *launch)) == CL_SUCCESS) return CL_SUCCESS;
    Recording recording;
    recording_begin(&recording, launch, rule, failure);
    cl_int error = enqueue(launch, launch->kernel->object.handle, launch->axes, &launch->geometry);
    recording_end(&recording, launch, error);
    /* If the original fails too, the call was at fault and not the rule. */
    if (rule && error == CL_SUCCESS) rule->error = failure;
    return error;
}

/* False for a call that is empty or invalid, which the driver should see exactly as it was made. */
static bool read_geometry(Launch *launch, const size_t *offset, const size_t *size, const size_t *local_size) {
    if (launch->axes < 1 || launch->axes > 3 || !size || !launch->waits != !launch->wait_count) return false;
    for (cl_uint i = 0; i < launch->wait_count; i++)
        if (!launch->waits[i]) return false;
    for (cl_uint axis = 0; axis < launch->axes; axis++) {
        if (!size[axis] || (local_size && !local_size[axis])) return false;
        launch->geometry.size[axis] = size[axis];
        launch->geometry.local_size[axis] = local_size ? local_size[axis] : 0;
        launch->geometry.offset[axis] = offset ? offset[axis] : 0;
    }
    return true;
}

cl_int hook_clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel handle, cl_uint axes, const size_t *offset,
                                   const size_t *size, const size_t *local_size, cl_uint wait_count,
                                   const cl_event *waits, cl_event *event) {
    Kernel *kernel = object_find(handle, OBJECT_KERNEL);
    Launch launch = {queue, kernel, .axes = axes, .wait_count = wait_count, .waits = waits, .event = event};
    if (kernel && queue && read_geometry(&launch, offset, size, local_size) && driver_lock_take(&kernel->lock)) {
        launch.entry = kernel_entry(kernel, queue);
        cl_int error = launch.entry ? apply_or_pass_on(&launch) : CL_SUCCESS;
        pthread_mutex_unlock(&kernel->lock);
        if (launch.entry) return error;
    }
    return NEXT(clEnqueueNDRangeKernel, queue, handle, axes, offset, size, local_size, wait_count, waits, event);
}
