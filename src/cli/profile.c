/* retryd profile: prints a shipped profile, as YAML that an upstream's section would take. */
#include "cli/commands.h"

#include "config/profile.h"

#include <stdio.h>
#include <strings.h>

int command_profile(const char *name)
{
    struct error names = {""};
    for (int profile = PROFILE_OPENAI; profile < PROFILE_COUNT; profile++) {
        if (strcasecmp(name, profile_names[profile]) == 0) {
            printf("%.*s", STR_ARGS(profile_text(profile)));
            return EXIT_OK;
        }
        error_set(&names, "%s%s%s", names.text, names.text[0] ? ", " : "", profile_names[profile]);
    }
    fprintf(stderr, "retryd: no such profile; choose from %s\n", names.text);
    return EXIT_USAGE;
}
