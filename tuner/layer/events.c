#include "events.h"

#include <stdatomic.h>

#include "dispatch.h"

static atomic_long open_user_events;

cl_int event_status(cl_event event) {
    cl_int status;
    return QUERY(clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS, status) ? status : CL_INVALID_VALUE;
}

uint64_t event_ns(cl_event event) {
    cl_ulong start, end;
    bool known = QUERY(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_START, start) &&
                 QUERY(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END, end);
    return known && end > start ? end - start : 0;
}

bool has_open_user_event(void) { return open_user_events > 0; }

cl_event hook_clCreateUserEvent(cl_context context, cl_int *error) {
    cl_event event = NEXT(clCreateUserEvent, context, error);
    if (event) open_user_events++;
    return event;
}

cl_int hook_clSetUserEventStatus(cl_event event, cl_int status) {
    cl_int error = NEXT(clSetUserEventStatus, event, status);
    if (!error) open_user_events--;
    return error;
}
