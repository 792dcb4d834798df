/* Where the winners are, and where launches are recorded. */
#pragma once

/* Only the first call in a process does anything. */
void settings_from_environment(void);

/* Each is empty if there is none. */
extern char winners_path[], capture_folder[];
