/*
 * Reads only the one key of a file. The others may name secrets that only the daemon is given, or
 * hold the mistake that has just failed a reload.
 */
#include "cli/locate.h"

#include "config/config.h"
#include "config/document.h"
#include "config/environment.h"
#include "config/options.h"

#define USUAL_ADMIN "127.0.0.1:9902"

/* Sets the member of `admin` for that key, if the file has it. Its text lies in the document. */
static bool read_key(struct document *document, const char *key, struct listener_config *admin,
                     struct error *error)
{
    const struct node *node = node_get(node_get(document->root, "admin"), key);
    if (!node || node->kind != NODE_SCALAR) {
        return true;
    }
    const struct option_spec *option = option_find(admin_options, key);
    struct value_input input = {option, environment_expand(node->text, &document->arena, error),
                                document->path, &document->arena, error};
    if (input.text && option->type->parse(&input, (char *)admin + option->offset)) {
        return true;
    }
    error_set(error, "admin.%s: %s", key, error->text);
    return document_blame(document, node, error);
}

static bool read_admin(struct document *document, struct address *address, struct error *error)
{
    struct listener_config admin = {0};
    if (!read_key(document, "address", &admin, error)) {
        return false;
    }
    *address = admin.address;
    return (admin.name && !admin.systemd_name) ||
           error_set(error, "%s: admin.address is not set to an address; give one with --admin",
                     document->path);
}

static bool read_control(struct document *document, struct address *address, struct error *error)
{
    struct listener_config admin = {0};
    if (!read_key(document, "control", &admin, error)) {
        return false;
    }
    if (!admin.control) {
        return error_set(error,
                         "%s: admin.control is not set; set it and reload, or give --control",
                         document->path);
    }
    return address_parse(address, admin.control, error);
}

static bool read_file(const char *file,
                      bool (*reader)(struct document *, struct address *, struct error *),
                      struct address *address, struct error *error)
{
    struct document document;
    bool found = document_load(&document, file, error) && reader(&document, address, error);
    document_fini(&document);
    return found;
}

bool locate_admin(const char *flag, const char *file, struct address *address, struct error *error)
{
    if (!flag && file) {
        return read_file(file, read_admin, address, error);
    }
    return address_parse(address, flag ? flag : USUAL_ADMIN, error) ||
           error_set(error, "--admin: expected IP:PORT or unix:/PATH, as in " USUAL_ADMIN);
}

bool locate_control(const char *flag, const char *file, struct address *address,
                    struct error *error)
{
    if (!flag && file) {
        return read_file(file, read_control, address, error);
    }
    const char *text = flag ? flag : SHIPPED_SOCKET;
    bool parsed = str_starts_with_nocase(str_from(text), STR("unix:"))
                      ? address_parse(address, text, error)
                      : strchr(text, '/') && address_from_path(address, text);
    return parsed ||
           error_set(error, "retryd: --control: expected unix:PATH, as in " SHIPPED_SOCKET);
}
