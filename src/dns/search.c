/*
 * c-ares ends its own search at a SERVFAIL and hides which family failed, so retryd searches for
 * itself. Recent versions do not hand out the list that they read, and glibc's ends at six domains.
 */
#include "dns/search.h"

#include "base/str.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void take_domains(struct search *search, const char *line)
{
    *search = (struct search){.ndots = search->ndots};
    while (search->count < SEARCH_MAX_DOMAINS) {
        line += strspn(line, " \t.");
        int length = (int)strcspn(line, " \t\r\n#;");
        if (length == 0) {
            return;
        }
        (void)snprintf(search->domains[search->count++], SEARCH_DOMAIN_SIZE, "%.*s", length, line);
        line += length;
    }
}

static void take_options(struct search *search, const char *line)
{
    const char *option = strstr(line, "ndots:");
    if (option && option < line + strcspn(line, "\n#;")) {
        search->ndots = (int)strtol(option + strlen("ndots:"), NULL, 10);
    }
}

void search_init(struct search *search, const char *resolv_conf)
{
    char own_name[SEARCH_DOMAIN_SIZE] = "";
    (void)gethostname(own_name, sizeof own_name - 1);
    search->ndots = 1;
    take_domains(search, strchrnul(own_name, '.'));
    for (struct str rest = str_from(resolv_conf); rest.len > 0;) {
        struct str line = str_trim(str_cut(&rest, '\n'));
        if (str_starts_with(line, STR("search")) || str_starts_with(line, STR("domain"))) {
            take_domains(search, line.ptr + strcspn(line.ptr, " \t\n"));
        } else if (str_starts_with(line, STR("options"))) {
            take_options(search, line.ptr);
        }
    }
    const char *domains = getenv("LOCALDOMAIN");
    const char *options = getenv("RES_OPTIONS");
    if (domains) {
        take_domains(search, domains);
    }
    take_options(search, options ? options : "");
}

static bool is_absolute(const char *name)
{
    return *name && name[strlen(name) - 1] == '.';
}

bool search_name(const struct search *search, const char *host, int step,
                 char name[SEARCH_NAME_SIZE])
{
    int dots = 0;
    for (const char *at = host; *at; at++) {
        dots += *at == '.';
    }
    int count = is_absolute(host) ? 0 : search->count;
    int index = step - (dots >= search->ndots ? 2 : 1);
    const char *domain = index >= 0 && index < count ? search->domains[index] : NULL;
    (void)snprintf(name, SEARCH_NAME_SIZE, "%s%s%s%s", host, domain ? "." : "",
                   domain ? domain : "", is_absolute(domain ? domain : host) ? "" : ".");
    return step <= count + 1;
}
