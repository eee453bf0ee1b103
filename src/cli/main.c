/* Parses the command line, and runs the command that it names. */
#include "cli/commands.h"
#include "config/suggest.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#define FLAGS_ANYWHERE ":c:h"
#define FLAGS_FIRST "+" FLAGS_ANYWHERE

static const char usage[] =
    "usage: retryd [--listen ADDR] [--admin ADDR]   run a forward proxy, on 127.0.0.1:3128\n"
    "       retryd --upstream URL [--listen ADDR]   send every request to one upstream\n"
    "       retryd -c FILE                          run from a YAML file\n"
    "       retryd exec [-c FILE] -- COMMAND...     run a command, and retry its HTTP and HTTPS\n"
    "       retryd check -c FILE                    validate a file, and warn of mistakes\n"
    "       retryd explain [-c FILE] METHOD URL     show the policy that a request would get\n"
    "       retryd status [--admin ADDR] [--json]   show a running daemon's upstreams\n"
    "       retryd reload PID                       reload a running daemon, and say if it failed\n"
    "       retryd ca DIR [HOST...]                 make a CA, for intercepting HTTPS\n"
    "       retryd profile NAME                     print the rules shipped for a service\n"
    "       retryd schema                           print the file's JSON Schema, for editors\n"
    "\n"
    "  -c, --config FILE    the configuration; see retryd.yaml(5)\n"
    "      --listen ADDR    HOST:PORT, unix:PATH or systemd:NAME\n"
    "      --upstream URL   http://HOST, https://HOST or unix:PATH\n"
    "      --admin ADDR     where the status page and /metrics are served\n"
    "      --json           print the status as JSON\n"
    "      --quiet          under exec, print nothing about retries\n"
    "  -h, --help           print this\n"
    "      --version        print the version\n";

struct invocation {
    const struct command *command;
    struct config_source source;
    bool json;
    bool quiet;
    int operand_count;
    char **operands;
};

struct command {
    const char *name;
    int (*run)(const struct invocation *invocation);
    const char *operands; /* what to call them when they are missing */
    int operand_count;
    bool takes_more; /* all that follows the first operand is an operand, even a "-x" */
};

static int run_daemon(const struct invocation *invocation)
{
    return command_run(&invocation->source);
}

static int run_exec(const struct invocation *invocation)
{
    return command_exec(&invocation->source, invocation->quiet, invocation->operands);
}

static int run_check(const struct invocation *invocation)
{
    return command_check(&invocation->source);
}

static int run_explain(const struct invocation *invocation)
{
    return command_explain(&invocation->source, invocation->operands[0], invocation->operands[1]);
}

static int run_status(const struct invocation *invocation)
{
    return command_status(&invocation->source, invocation->json);
}

static int run_reload(const struct invocation *invocation)
{
    return command_reload(invocation->operands[0]);
}

static int run_ca(const struct invocation *invocation)
{
    return command_ca(invocation->operand_count, invocation->operands);
}

static int run_profile(const struct invocation *invocation)
{
    return command_profile(invocation->operands[0]);
}

static int run_schema(const struct invocation *invocation)
{
    (void)invocation;
    return command_schema();
}

/* The first is the one that runs when none is named. */
static const struct command commands[] = {
    {.name = "run", .run = run_daemon},
    {"exec", run_exec, "a command, as in `retryd exec -- npm ci`", 1, true},
    {.name = "check", .run = run_check},
    {"explain", run_explain, "a METHOD and a URL", 2, false},
    {.name = "status", .run = run_status},
    {"reload", run_reload, "the daemon's process id", 1, false},
    {"ca", run_ca, "a directory", 1, true},
    {"profile", run_profile, "a name, such as openai", 1, false},
    {.name = "schema", .run = run_schema},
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
    case 'q':
        invocation->quiet = true;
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

static bool take_flags(struct invocation *invocation, int argc, char **argv, const char *letters,
                       struct error *error)
{
    static const struct option flags[] = {
        {"config", required_argument, NULL, 'c'},
        {"listen", required_argument, NULL, 'l'},
        {"upstream", required_argument, NULL, 'u'},
        {"admin", required_argument, NULL, 'a'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {"quiet", no_argument, NULL, 'q'},
        {0},
    };
    int flag = 0;
    optind = 0; /* which makes getopt start afresh */
    while ((flag = getopt_long(argc, argv, letters, flags, NULL)) != -1) {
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
            invocation->command = &commands[i];
            return true;
        }
        suggestion_offer(&suggestion, commands[i].name);
    }
    error_set(error, "unknown command '%s'%s", word, file_hint(word));
    return suggestion_append(&suggestion, error);
}

static bool check_operands(const struct invocation *invocation, struct error *error)
{
    const struct command *command = invocation->command;
    if (invocation->operand_count > command->operand_count && !command->takes_more) {
        const char *surplus = invocation->operands[command->operand_count];
        return error_set(error, "unexpected argument '%s'%s", surplus, file_hint(surplus));
    }
    return invocation->operand_count >= command->operand_count ||
           error_set(error, "%s needs %s", command->name, command->operands);
}

static bool check_flags(const struct invocation *invocation, struct error *error)
{
    const struct config_source *source = &invocation->source;
    const struct command *command = invocation->command;
    if (command->run == run_check && !source->file && !source->upstream && !source->listen &&
        !source->admin) {
        return error_set(error, "check needs -c FILE");
    }
    if (command->run == run_exec && (source->listen || source->upstream)) {
        return error_set(error, "exec takes no %s: it runs a forward proxy on a free port",
                         source->listen ? "--listen" : "--upstream");
    }
    if (invocation->quiet && command->run != run_exec) {
        return error_set(error, "--quiet is an option of `retryd exec`");
    }
    return !invocation->json || command->run == run_status ||
           error_set(error, "--json is an option of `retryd status`");
}

/* Flags may come before the command's name and after it. */
static bool parse(struct invocation *invocation, int argc, char **argv, struct error *error)
{
    if (!take_flags(invocation, argc, argv, FLAGS_FIRST, error)) {
        return false;
    }
    if (optind < argc) {
        argc -= optind;
        argv += optind;
        if (!take_command(invocation, argv[0], error) ||
            !take_flags(invocation, argc, argv,
                        invocation->command->takes_more ? FLAGS_FIRST : FLAGS_ANYWHERE, error)) {
            return false;
        }
    }
    invocation->operand_count = argc - optind;
    invocation->operands = argv + optind;
    return check_operands(invocation, error) && check_flags(invocation, error);
}

int main(int argc, char **argv)
{
    struct invocation invocation = {.command = commands};
    struct error error;
    if (!parse(&invocation, argc, argv, &error)) {
        fprintf(stderr, "retryd: %s\nTry `retryd --help`.\n", error.text);
        return EXIT_USAGE;
    }
    return invocation.command->run(&invocation);
}
