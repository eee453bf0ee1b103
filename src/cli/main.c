/* Parses the command line, and runs the command that it names. */
#include "cli/commands.h"

#include "cli/locate.h"
#include "cli/print.h"
#include "config/suggest.h"

#include <getopt.h>
#include <limits.h>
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
    "These talk to a running daemon, and take --control ADDR or -c FILE, and --json:\n"
    "       retryd tail [UPSTREAM]                  print each request, with its attempts\n"
    "       retryd breaker UPSTREAM open|closed|auto [--for DURATION]\n"
    "                                               shut an upstream out, or keep it in\n"
    "       retryd fault UPSTREAM [--share R] [--status N | --delay D | --reset] [--for DURATION]\n"
    "       retryd fault UPSTREAM off               inject faults, or stop\n"
    "       retryd outbox list [--state pending|delivered|failed]\n"
    "       retryd outbox show|retry|drop ID        look into the outbox, or act on a delivery\n"
    "       retryd outbox endpoints                 list the endpoints that it delivers to\n"
    "       retryd outbox enable URL                resume one that is disabled\n"
    "\n"
    "  -c, --config FILE    the configuration; see retryd.yaml(5)\n"
    "      --listen ADDR    HOST:PORT, unix:PATH or systemd:NAME\n"
    "      --upstream URL   http://HOST, https://HOST or unix:PATH\n"
    "      --admin ADDR     where the status page and /metrics are served\n"
    "      --control ADDR   the daemon's admin.control; " SHIPPED_SOCKET " unless told\n"
    "      --for DURATION   how long a forced breaker or a fault lasts; 10m unless told\n"
    "      --json           print JSON\n"
    "      --quiet          under exec, print nothing about retries\n"
    "  -h, --help           print this\n"
    "      --version        print the version\n";

static const struct option flags[] = {
    {"config", required_argument, NULL, 'c'},   {"listen", required_argument, NULL, 'l'},
    {"upstream", required_argument, NULL, 'u'}, {"admin", required_argument, NULL, 'a'},
    {"json", no_argument, NULL, 'j'},           {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},        {"quiet", no_argument, NULL, 'q'},
    {"control", required_argument, NULL, 'C'},  {"for", required_argument, NULL, 'f'},
    {"share", required_argument, NULL, 'p'},    {"status", required_argument, NULL, 's'},
    {"delay", required_argument, NULL, 'd'},    {"reset", no_argument, NULL, 'r'},
    {"state", required_argument, NULL, 'S'},    {0},
};

/* Sets of flags, by their letters above. */
#define SOURCE_FLAGS "clua"
#define REMOTE_FLAGS "cCj"

enum {
    ANY_NUMBER = INT_MAX
};

struct invocation {
    const struct command *command;
    bool given[COUNT_OF(flags)];
    struct config_source source;
    struct remote remote;
    struct order_flags order;
    const char *state;
    bool quiet;
    int operand_count;
    char **operands; /* ended by NULL */
};

struct command {
    const char *name;
    int (*run)(const struct invocation *invocation);
    const char *flags;
    const char *operands; /* what to call them when they are missing */
    int fewest_operands;
    int most_operands; /* with ANY_NUMBER, all that follows the first is one, even a "-x" */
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
    return command_status(&invocation->source, invocation->remote.json);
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

static int run_order(const struct invocation *invocation)
{
    return command_order(&invocation->remote, invocation->command->name, &invocation->order,
                         invocation->operands);
}

static int run_tail(const struct invocation *invocation)
{
    return command_tail(&invocation->remote, invocation->operands[0]);
}

static int run_outbox(const struct invocation *invocation)
{
    return command_outbox(&invocation->remote, invocation->state, invocation->operand_count,
                          invocation->operands);
}

/* The first is the one that runs when none is named. */
static const struct command commands[] = {
    {"run", run_daemon, .flags = SOURCE_FLAGS},
    {"exec", run_exec, SOURCE_FLAGS "q", "a command, as in `retryd exec -- npm ci`", 1, ANY_NUMBER},
    {"check", run_check, .flags = SOURCE_FLAGS},
    {"explain", run_explain, SOURCE_FLAGS, "a METHOD and a URL", 2, 2},
    {"status", run_status, .flags = SOURCE_FLAGS "j"},
    {"reload", run_reload, SOURCE_FLAGS, "the daemon's process id", 1, 1},
    {"ca", run_ca, SOURCE_FLAGS, "a directory", 1, ANY_NUMBER},
    {"profile", run_profile, SOURCE_FLAGS, "a name, such as openai", 1, 1},
    {"schema", run_schema, .flags = SOURCE_FLAGS},
    {"tail", run_tail, REMOTE_FLAGS, NULL, 0, 1},
    {"breaker", run_order, REMOTE_FLAGS "f", "an upstream, and then open, closed or auto", 2, 2},
    {"fault", run_order, REMOTE_FLAGS "fpsdr", "an upstream", 1, 2},
    {"outbox", run_outbox, REMOTE_FLAGS "S", "list, show, retry, drop, endpoints or enable", 1, 2},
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
        invocation->remote.file = optarg;
        return set_once(&invocation->source.file, "-c", error);
    case 'l':
        return set_once(&invocation->source.listen, "--listen", error);
    case 'u':
        return set_once(&invocation->source.upstream, "--upstream", error);
    case 'a':
        return set_once(&invocation->source.admin, "--admin", error);
    case 'C':
        return set_once(&invocation->remote.address, "--control", error);
    case 'f':
        return set_once(&invocation->order.span, "--for", error);
    case 'p':
        return set_once(&invocation->order.share, "--share", error);
    case 's':
        return set_once(&invocation->order.status, "--status", error);
    case 'd':
        return set_once(&invocation->order.delay, "--delay", error);
    case 'S':
        return set_once(&invocation->state, "--state", error);
    case 'r':
        return invocation->order.reset = true;
    case 'j':
        return invocation->remote.json = true;
    case 'q':
        return invocation->quiet = true;
    case 'h':
    case 'V':
        fputs(flag == 'h' ? usage : PACKAGE_STRING "\n", stdout);
        exit(print_finish(EXIT_OK));
    case ':':
        return error_set(error, "%s needs a value", word);
    default:
        return error_set(error, "unknown option %s", word);
    }
}

static bool take_flags(struct invocation *invocation, int argc, char **argv, const char *letters,
                       struct error *error)
{
    int flag = 0;
    optind = 0; /* which makes getopt start afresh */
    for (int start = 1; (flag = getopt_long(argc, argv, letters, flags, NULL)) != -1;
         start = optind) {
        /* Within a word such as -xy, optind stays, and the word before it is another flag. */
        bool is_long = optind > start && strncmp(argv[optind - 1], "--", 2) == 0;
        char letter[] = {'-', (char)optopt, '\0'};
        if (!take_flag(invocation, flag, is_long ? argv[optind - 1] : letter, error)) {
            return false;
        }
        for (size_t i = 0; flags[i].name; i++) {
            invocation->given[i] |= flags[i].val == flag;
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
    if (invocation->operand_count > command->most_operands) {
        const char *surplus = invocation->operands[command->most_operands];
        return error_set(error, "unexpected argument '%s'%s", surplus, file_hint(surplus));
    }
    return invocation->operand_count >= command->fewest_operands ||
           error_set(error, "%s needs %s", command->name, command->operands);
}

static bool refuse_flag(const struct command *command, const struct option *flag,
                        struct error *error)
{
    if (strchr(SOURCE_FLAGS, flag->val)) {
        return error_set(error, "%s takes no --%s: --control or -c finds the daemon", command->name,
                         flag->name);
    }
    const char *separator = "";
    error_set(error, "--%s is an option of", flag->name);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strchr(commands[i].flags, flag->val)) {
            error_set(error, "%s%s `retryd %s`", error->text, separator, commands[i].name);
            separator = ",";
        }
    }
    return false;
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
    for (size_t i = 0; flags[i].name; i++) {
        if (invocation->given[i] && !strchr(command->flags, flags[i].val)) {
            return refuse_flag(command, &flags[i], error);
        }
    }
    return true;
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
                        invocation->command->most_operands == ANY_NUMBER ? FLAGS_FIRST
                                                                         : FLAGS_ANYWHERE,
                        error)) {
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
        return print_misuse(&error);
    }
    return print_finish(invocation.command->run(&invocation));
}
