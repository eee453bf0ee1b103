/* A problem document (RFC 9457), the same with what an SDK looks for, or one of AWS's forms. */
#include "proxy/error_body.h"

#include <ctype.h>
#include <jansson.h>
#include <stdio.h>

enum {
    DETAIL_SIZE = 512
};

static void write_json(struct error_body *body, json_t *document)
{
    size_t length = json_dumpb(document, body->text, sizeof body->text - 1, 0);
    json_decref(document);
    if (length > 0 && length < sizeof body->text) {
        body->text[length] = '\n';
        body->length = length + 1;
    }
}

/* The member `error` is a string in a problem document, and an object to these SDKs. */
static json_t *error_member(enum error_form form, const struct problem *problem, const char *detail)
{
    if (form == ERRORS_PROBLEM || form == ERRORS_GITHUB) {
        return json_string(problem->error);
    }
    return json_pack("{s:s, s:s, s:s}", "type",
                     problem->status == 429 ? "rate_limit_error" : "api_error", "code",
                     problem->error, "message", detail);
}

static void write_problem(struct error_body *body, enum error_form form,
                          const struct problem *problem, const char *title, const char *detail)
{
    body->content_type =
        form == ERRORS_PROBLEM ? STR("application/problem+json") : STR("application/json");
    write_json(body, json_pack("{s:s*, s:s, s:i, s:s, s:o, s:s*, s:s*}",          //
                               "type", form == ERRORS_ANTHROPIC ? "error" : NULL, //
                               "title", title, "status", problem->status,         //
                               "detail", detail,                                  //
                               "error", error_member(form, problem, detail),      //
                               "message", form == ERRORS_GITHUB ? detail : NULL,  //
                               "stop", problem->stop ? stop_name(problem->stop) : NULL));
}

/* A signature's scope names the service, as in KEY/20260101/us-east-1/s3/aws4_request. */
static bool is_for_service(const struct head *request, const char *service)
{
    char scope[64];
    int length = snprintf(scope, sizeof scope, "/%s/aws4_request", service);
    struct str signature = head_value(request, FIELD_AUTHORIZATION);
    return signature.len > 0 && memmem(signature.ptr, signature.len, scope, (size_t)length);
}

/* What encloses <Error> in the request's protocol; NULL where errors are JSON. */
static const char *const *xml_envelope(const struct head *request)
{
    static const char *const bare[] = {"", ""};
    static const char *const query[] = {"<ErrorResponse>", "</ErrorResponse>"};
    static const char *const ec2[] = {"<Response><Errors>", "</Errors></Response>"};
    struct str type = head_value(request, FIELD_CONTENT_TYPE);
    if (is_for_service(request, "s3") || is_for_service(request, "s3express")) {
        return bare;
    }
    if (is_for_service(request, "ec2")) {
        return ec2;
    }
    if (str_starts_with_nocase(type, STR("application/x-www-form-urlencoded")) ||
        is_for_service(request, "route53") || is_for_service(request, "cloudfront")) {
        return query;
    }
    /* With no signature in its head, it is most likely a presigned or public request to S3. */
    bool json = head_has(request, FIELD_AUTHORIZATION) ||
                str_starts_with_nocase(type, STR("application/x-amz-json"));
    return json ? NULL : bare;
}

static void write_aws(struct error_body *body, const char *title, char *detail,
                      const struct head *request)
{
    size_t length = 0;
    for (const char *c = title; *c != '\0' && length + 1 < sizeof body->code; c++) {
        body->code[length] = *c;
        length += *c != ' ';
    }
    body->code[length] = '\0';
    const char *const *envelope = xml_envelope(request);
    if (!envelope) {
        body->content_type = STR("application/x-amz-json-1.1");
        body->aws_code = str_from(body->code);
        write_json(body, json_pack("{s:s, s:s}", "__type", body->code, "message", detail));
        return;
    }
    for (char *c = detail; (c = strpbrk(c, "<>&")) != NULL;) {
        *c = ' ';
    }
    body->content_type = STR("application/xml");
    body->length = (size_t)snprintf(body->text, sizeof body->text,
                                    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                                    "%s<Error><Code>%s</Code><Message>%s</Message></Error>%s\n",
                                    envelope[0], body->code, detail, envelope[1]);
}

void error_body_write(struct error_body *body, enum error_form form, const struct problem *problem,
                      const char *title, const struct head *request)
{
    char detail[DETAIL_SIZE];
    /* An SDK shows only the message, so that must say who is speaking. */
    const char *speaker = form == ERRORS_PROBLEM ? "" : "retryd: ";
    snprintf(detail, sizeof detail, "%s%s.%s%s", speaker, problem->cause,
             problem->advice ? " " : "", problem->advice ? problem->advice : "");
    body->length = 0;
    body->aws_code = STR("");
    if (form == ERRORS_PROBLEM) {
        detail[0] = (char)toupper(detail[0]);
    }
    if (form == ERRORS_AWS) {
        write_aws(body, title, detail, request);
    } else {
        write_problem(body, form, problem, title, detail);
    }
}
