/* Parses the command line, and runs the command that it names. */
#include "cli/commands.h"
#include "config/suggest.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "usage: retryd [--listen ADDR] [--admin ADDR]   run a forward proxy, on 127.0.0.1:3128\n"
    "       retryd --upstream URL [--listen ADDR]   send every request to one upstream\n"
    "       retryd -c FILE                          run from a YAML file\n"
    "       retryd check -c FILE                    validate a file, and warn of mistakes\n"
    "       retryd explain [-c FILE] METHOD URL     show the policy that a request would get\n"
    "       retryd status [--admin ADDR] [--json]   show a running daemon's upstreams\n"
    "       retryd reload PID                       reload a running daemon, and say if it failed\n"
    "       retryd schema                           print the file's JSON Schema, for editors\n"
    "\n"
    "  -c, --config FILE    the configuration; see retryd.yaml(5)\n"
    "      --listen ADDR    HOST:PORT, unix:PATH or systemd:NAME\n"
    "      --upstream URL   http://HOST, https://HOST or unix:PATH\n"
    "      --admin ADDR     where the status page and /metrics are served\n"
    "      --json           print the status as JSON\n"
    "  -h, --help           print this\n"
    "      --version        print the version\n";

enum command {
    COMMAND_RUN,
    COMMAND_CHECK,
    COMMAND_EXPLAIN,
    COMMAND_STATUS,
    COMMAND_SCHEMA,
    COMMAND_RELOAD,
};

static const struct {
    const char *name;
    int operand_count;
    const char *operands;
} commands[] = {
    [COMMAND_RUN] = {.name = "run"},
    [COMMAND_CHECK] = {.name = "check"},
    [COMMAND_EXPLAIN] = {"explain", 2, "a METHOD and a URL"},
    [COMMAND_STATUS] = {.name = "status"},
    [COMMAND_SCHEMA] = {.name = "schema"},
    [COMMAND_RELOAD] = {"reload", 1, "the daemon's process id"},
};

struct invocation {
    struct config_source source;
    enum command command;
    bool json;
    char **operands;
};

static bool set_once(const char **setting, const char *flag, struct error *error)
{
    if (*setting) {
        return error_set(error, "%s is given twice", flag);
    }
    *setting = optarg;
    return true;
}

static bool take_flag(struct invocation *invocation, int flag, const char *word,
                      struct error *error)
{
    switch (flag) {
    case 'c':
        return set_once(&invocation->source.file, "-c", error);
    case 'l':
        return set_once(&invocation->source.listen, "--listen", error);
    case 'u':
        return set_once(&invocation->source.upstream, "--upstream", error);
    case 'a':
        return set_once(&invocation->source.admin, "--admin", error);
    case 'j':
        invocation->json = true;
        return true;
    case 'h':
    case 'V':
        exit(fputs(flag == 'h' ? usage : PACKAGE_STRING "\n", stdout) < 0 ? EXIT_RUNTIME : EXIT_OK);
    case ':':
        return error_set(error, "%s needs a value", word);
    default:
        return error_set(error, "unknown option %s", word);
    }
}

static bool take_flags(struct invocation *invocation, int argc, char **argv, struct error *error)
{
    static const struct option flags[] = {
        {"config", required_argument, NULL, 'c'},   {"listen", required_argument, NULL, 'l'},
        {"upstream", required_argument, NULL, 'u'}, {"admin", required_argument, NULL, 'a'},
        {"json", no_argument, NULL, 'j'},           {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},        {0},
    };
    int flag = 0;
    while ((flag = getopt_long(argc, argv, ":c:h", flags, NULL)) != -1) {
        char letter[] = {'-', (char)optopt, '\0'};
        bool short_unknown = flag == '?' && strncmp(argv[optind - 1], "--", 2) != 0;
        if (!take_flag(invocation, flag, short_unknown ? letter : argv[optind - 1], error)) {
            return false;
        }
    }
    return true;
}

static const char *file_hint(const char *word)
{
    return strchr(word, '.') && !strchr(word, ':') ? "; a configuration file goes after -c" : "";
}

static bool take_command(struct invocation *invocation, const char *word, struct error *error)
{
    struct suggestion suggestion = {.typed = word};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(word, commands[i].name) == 0) {
            invocation->command = (enum command)i;
            return true;
        }
        suggestion_offer(&suggestion, commands[i].name);
    }
    error_set(error, "unknown command '%s'%s", word, file_hint(word));
    return suggestion_append(&suggestion, error);
}

static bool parse(struct invocation *invocation, int argc, char **argv, struct error *error)
{
    if (!take_flags(invocation, argc, argv, error) ||
        (optind < argc && !take_command(invocation, argv[optind++], error))) {
        return false;
    }
    const struct config_source *source = &invocation->source;
    int wanted = commands[invocation->command].operand_count;
    invocation->operands = argv + optind;
    if (argc - optind > wanted) {
        const char *surplus = argv[optind + wanted];
        return error_set(error, "unexpected argument '%s'%s", surplus, file_hint(surplus));
    }
    if (argc - optind < wanted) {
        return error_set(error, "%s needs %s", commands[invocation->command].name,
                         commands[invocation->command].operands);
    }
    if (invocation->command == COMMAND_CHECK && !source->file && !source->upstream &&
        !source->listen && !source->admin) {
        return error_set(error, "check needs -c FILE");
    }
    return !invocation->json || invocation->command == COMMAND_STATUS ||
           error_set(error, "--json is an option of `retryd status`");
}

int main(int argc, char **argv)
{
    struct invocation invocation = {0};
    struct error error;
    if (!parse(&invocation, argc, argv, &error)) {
        fprintf(stderr, "retryd: %s\nTry `retryd --help`.\n", error.text);
        return EXIT_USAGE;
    }
    switch (invocation.command) {
    case COMMAND_CHECK:
        return command_check(&invocation.source);
    case COMMAND_EXPLAIN:
        return command_explain(&invocation.source, invocation.operands[0], invocation.operands[1]);
    case COMMAND_STATUS:
        return command_status(&invocation.source, invocation.json);
    case COMMAND_SCHEMA:
        return command_schema();
    case COMMAND_RELOAD:
        return command_reload(invocation.operands[0]);
    default:
        return command_run(&invocation.source);
    }
}
