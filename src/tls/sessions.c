/*
 * Sessions are copied on the way in and out, because OpenSSL spoils the session of any connection
 * that ends abruptly, which is just when a retry wants it.
 */
#include "tls/sessions.h"

#include <stdlib.h>

struct kept_session {
    struct table_entry entry;
    struct list link;
    SSL_SESSION *session;
    char origin[];
};

static struct kept_session *find(struct tls_sessions *sessions, struct str origin)
{
    struct table_entry *entry = table_find(&sessions->by_origin, origin);
    return entry ? CONTAINER_OF(entry, struct kept_session, entry) : NULL;
}

static void drop(struct tls_sessions *sessions, struct kept_session *kept)
{
    if (!kept) {
        return;
    }
    table_remove(&sessions->by_origin, &kept->entry);
    list_remove(&kept->link);
    SSL_SESSION_free(kept->session);
    free(kept);
}

static bool add(struct tls_sessions *sessions, struct str origin, SSL_SESSION *session)
{
    struct kept_session *kept = malloc(sizeof *kept + origin.len);
    if (!kept) {
        return false;
    }
    memcpy(kept->origin, origin.ptr, origin.len);
    if (!table_insert(&sessions->by_origin, &kept->entry, (struct str){kept->origin, origin.len})) {
        free(kept);
        return false;
    }
    kept->session = session;
    list_append(&sessions->by_age, &kept->link);
    return true;
}

void tls_sessions_init(struct tls_sessions *sessions)
{
    *sessions = (struct tls_sessions){.lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&sessions->by_age);
}

void tls_sessions_fini(struct tls_sessions *sessions)
{
    LIST_EACH (node, &sessions->by_age) {
        drop(sessions, CONTAINER_OF(node, struct kept_session, link));
    }
    table_fini(&sessions->by_origin);
    pthread_mutex_destroy(&sessions->lock);
}

void tls_sessions_keep(struct tls_sessions *sessions, struct str origin, const SSL_SESSION *session)
{
    SSL_SESSION *copy = SSL_SESSION_dup(session);
    if (!copy) {
        return;
    }
    pthread_mutex_lock(&sessions->lock);
    struct kept_session *displaced = find(sessions, origin);
    if (!displaced && sessions->by_origin.count == TLS_MAX_SESSIONS) {
        displaced = CONTAINER_OF(sessions->by_age.next, struct kept_session, link);
    }
    drop(sessions, displaced);
    if (!add(sessions, origin, copy)) {
        SSL_SESSION_free(copy);
    }
    pthread_mutex_unlock(&sessions->lock);
}

void tls_sessions_forget(struct tls_sessions *sessions, struct str origin)
{
    pthread_mutex_lock(&sessions->lock);
    drop(sessions, find(sessions, origin));
    pthread_mutex_unlock(&sessions->lock);
}

void tls_sessions_offer(struct tls_sessions *sessions, struct str origin, SSL *ssl)
{
    pthread_mutex_lock(&sessions->lock);
    struct kept_session *kept = find(sessions, origin);
    SSL_SESSION *copy = kept ? SSL_SESSION_dup(kept->session) : NULL;
    pthread_mutex_unlock(&sessions->lock);
    if (copy) {
        SSL_set_session(ssl, copy);
        SSL_SESSION_free(copy);
    }
}
