/* Adds system properties to those that every JVM picks up at its start. */
#include "exec/java.h"

#include <stdlib.h>

#define OPTIONS "JAVA_TOOL_OPTIONS"

/* Options that name a proxy or a trust store work as they are, and would not if half replaced. */
static bool has_own_settings(void)
{
    const char *inherited = getenv(OPTIONS);
    return inherited && (strstr(inherited, "ProxyHost") || strstr(inherited, "proxyHost") ||
                         strstr(inherited, "trustStore"));
}

bool java_trust(struct variables *variables, const struct scratch *scratch, struct bundle *bundle,
                struct error *error)
{
    if (has_own_settings()) {
        return true;
    }
    char path[PATH_MAX];
    const char *home = variables_get(variables, "JAVA_HOME");
    if (home) {
        snprintf(path, sizeof path, "%s/lib/security/cacerts", home);
    }
    bundle_add_keystore(bundle, home ? path : "/etc/ssl/certs/java/cacerts");
    FILE *file = scratch_open(scratch, "bundle.jks", 0644, path);
    if (file) {
        bundle_write_keystore(bundle, file);
    }
    variables_append(variables, OPTIONS, " ",
                     "-Djavax.net.ssl.trustStore=\"%s\" -Dhttp.nonProxyHosts=%s", path,
                     "169.254.*|[fd00:ec2::*|metadata.google.internal");
    return scratch_close(file, path, error);
}

void java_use_proxy(struct variables *variables, const char *scheme, int port)
{
    if (!has_own_settings()) {
        variables_append(variables, OPTIONS, " ", "-D%s.proxyHost=127.0.0.1 -D%s.proxyPort=%d",
                         scheme, scheme, port);
    }
}
