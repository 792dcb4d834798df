#include "settings.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "build_variables.h"
#include "files.h"
#include "tally.h"

char winners_path[PATH_MAX], capture_folder[PATH_MAX];

static void read_settings(void) {
    const char *winners = getenv("LWSTUNE_LAYER_WINNERS"), *folder = getenv("LWSTUNE_LAYER_FOLDER");
    char library[PATH_MAX];
    Dl_info self;
    build_variables(); /* before the program can change them */
    if (winners) {
        format_path(winners_path, "%s", winners);
    } else if (dladdr(winners_path, &self) && realpath(self.dli_fname, library)) {
        *strrchr(library, '/') = '\0';
        format_path(winners_path, "%s/lwstune.winners", library);
    }
    if (folder && format_path(capture_folder, "%s", folder)) tally_open(capture_folder);
}

void settings_from_environment(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
}
