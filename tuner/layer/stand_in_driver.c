/* The way in where the loader has no layers, as the CUDA toolkit's has none.
 *
 * OCL_ICD_FILENAMES makes that loader open this library as a driver. The library then opens the real drivers and
 * wraps them, and reports no platform of its own. The loader goes on to find the same drivers as it always does. */
#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "entry.h"
#include "files.h"
#include "kernels.h"
#include "settings.h"

typedef cl_int ListPlatforms(cl_uint, cl_platform_id *, cl_uint *);
typedef void *FindFunction(const char *);

static bool uses_old_lookup;

static cl_int list_no_platforms(cl_uint capacity, cl_platform_id *platforms, cl_uint *count) {
    (void)capacity, (void)platforms;
    if (count) *count = 0;
    return CL_PLATFORM_NOT_FOUND_KHR;
}

/* Tells whether a loaded object other than the loader is linked against the old lookup of extensions. */
static int find_old_lookup(struct dl_phdr_info *library, size_t size, void *loader_base) {
    (void)size;
    uintptr_t names = 0, bytes = 0;
    for (int i = 0; i < library->dlpi_phnum && (void *)library->dlpi_addr != loader_base; i++) {
        if (library->dlpi_phdr[i].p_type != PT_DYNAMIC) continue;
        for (const ElfW(Dyn) *entry = (void *)(library->dlpi_addr + library->dlpi_phdr[i].p_vaddr); entry->d_tag;
             entry++) {
            if (entry->d_tag == DT_STRTAB) names = entry->d_un.d_ptr;
            if (entry->d_tag == DT_STRSZ) bytes = entry->d_un.d_val;
        }
    }
    if (names < library->dlpi_addr) names += library->dlpi_addr; /* Only some C libraries have added it. */
    return bytes && memmem((void *)names, bytes, "libOpenCL", strlen("libOpenCL")) &&
           memmem((void *)names, bytes, "clGetExtensionFunctionAddress", sizeof "clGetExtensionFunctionAddress");
}

/* For the old lookup, this loader calls a function that the driver exports, and that cannot be wrapped. It does so for
 * the names that end with the platform's suffix. */
static bool old_lookup_gives_setters(cl_platform_id platform) {
    char suffix[64] = "";
    (void)QUERY(clGetPlatformInfo, platform, CL_PLATFORM_ICD_SUFFIX_KHR, suffix);
    return strcmp(suffix, "INTEL") == 0 || strcmp(suffix, "ARM") == 0;
}

static void wrap_library(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library || dlsym(library, "lwstune_source_record")) return;
    FindFunction *find = (FindFunction *)dlsym(library, "clGetExtensionFunctionAddress");
    ListPlatforms *list = find ? (ListPlatforms *)find("clIcdGetPlatformIDsKHR") : NULL;
    cl_platform_id platforms[8];
    cl_uint count = 0;
    if (!list || list(8, platforms, &count) != CL_SUCCESS) return;
    for (cl_uint i = 0; i < count && i < 8; i++) {
        if (!wrap_driver(platforms[i], hook_table)) continue;
        settings_from_environment();
        if (uses_old_lookup && old_lookup_gives_setters(platforms[i])) kernels_leave_alone();
    }
}

static void wrap_libraries(const char *list) {
    char *paths = list ? strdup(list) : NULL;
    for (char *rest = paths; rest;) {
        const char *path = strsep(&rest, ":");
        if (*path) wrap_library(path);
    }
    free(paths);
}

/* The loader cuts its variable apart in place, so that all but the first name now look like entries of their own. */
static void wrap_named_drivers(void) {
    wrap_libraries(getenv("OCL_ICD_FILENAMES"));
    FILE *environment = fopen("/proc/self/environ", "re");
    if (!environment) return;
    char *entry = NULL;
    size_t capacity = 0;
    for (bool is_in_list = false; getdelim(&entry, &capacity, '\0', environment) > 0;) {
        const char *value = strchr(entry, '=');
        if (value) is_in_list = strncmp(entry, "OCL_ICD_FILENAMES=", strlen("OCL_ICD_FILENAMES=")) == 0;
        if (is_in_list) wrap_libraries(value ? value + 1 : entry);
    }
    free(entry);
    fclose(environment);
}

static void wrap_installed_drivers(void) {
    const char *folder = getenv("OCL_ICD_VENDORS");
    wrap_named_drivers();
    char pattern[PATH_MAX];
    glob_t found;
    if (!format_path(pattern, "%s/*.icd", folder ? folder : "/etc/OpenCL/vendors")) return;
    if (glob(pattern, 0, NULL, &found) != 0) return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        Text path = read_file(found.gl_pathv[i]);
        if (path.size) wrap_library(strsep(&(char *){path.data}, "\r\n"));
        text_free(&path);
    }
    globfree(&found);
}

/* A loader has layers if it holds the name of their variable. No function tells. */
static int find_layers_variable(struct dl_phdr_info *library, size_t size, void *loader_base) {
    (void)size;
    if ((void *)library->dlpi_addr != loader_base) return 0;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        const char *start = (const char *)loader_base + segment->p_vaddr;
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_R)) continue;
        if (memmem(start, segment->p_filesz, "OPENCL_LAYERS", strlen("OPENCL_LAYERS"))) return 1;
    }
    return 0;
}

EXPORTED void *clGetExtensionFunctionAddress(const char *name) {
    void *caller = __builtin_return_address(0);
    if (strcmp(name, "clIcdGetPlatformIDsKHR") != 0) return NULL;
    Dl_info loader;
    if (dladdr(caller, &loader) && !dl_iterate_phdr(find_layers_variable, loader.dli_fbase)) {
        uses_old_lookup = dl_iterate_phdr(find_old_lookup, loader.dli_fbase);
        wrap_installed_drivers();
    }
    return (void *)list_no_platforms;
}
