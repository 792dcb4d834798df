#include "callers.h"

#include <dlfcn.h>
#include <string.h>
#include <unwind.h>

enum { NEAREST_FRAMES = 8 }; /* ours, the loader's, those of other layers, and the caller's */

/* Parts of their files' names. LightGBM caches through Boost.Compute. */
static const char *const libraries[] = {"libdarktable", "lightgbm", "clesperanto"};

typedef struct {
    int frames;
    bool found;
} Walk;

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *data) {
    Walk *walk = data;
    Dl_info library;
    if (dladdr((void *)_Unwind_GetIP(frame), &library) && library.dli_fname) {
        const char *slash = strrchr(library.dli_fname, '/'), *name = slash ? slash : library.dli_fname;
        for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++)
            walk->found |= strstr(name, libraries[i]) && strstr(name, ".so");
    }
    return walk->found || ++walk->frames == NEAREST_FRAMES ? _URC_END_OF_STACK : _URC_NO_REASON;
}

bool caller_can_compile_again(void) {
    Walk walk = {0};
    _Unwind_Backtrace(visit, &walk);
    return walk.found;
}
