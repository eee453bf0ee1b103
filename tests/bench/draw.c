/* Draws a benchmark's results with the simulator's charts: draw FILE.svg < CHART.json */
#include "sim/chart.h"

#include <jansson.h>
#include <stdio.h>

static struct chart chart;

static void read_points(const json_t *list, double *points)
{
    for (int i = 0; i < chart.point_count; i++) {
        points[i] = json_number_value(json_array_get(list, (size_t)i));
    }
}

static bool read_panel(json_t *object, struct chart_panel *panel, json_error_t *cause)
{
    json_t *lines;
    if (json_unpack_ex(object, cause, 0, "{ss ss so}", "title", &panel->title, "y_label",
                       &panel->y_label, "y", &lines) != 0) {
        return false;
    }
    for (int line = 0; line < chart.line_count; line++) {
        read_points(json_array_get(lines, (size_t)line), panel->y[line]);
    }
    return true;
}

static bool read_chart(json_t *root, struct error *error)
{
    json_error_t cause;
    json_t *x;
    json_t *names;
    json_t *panels;
    if (json_unpack_ex(root, &cause, 0, "{ss ss ss s[sFF] so so so}", "title", &chart.title,
                       "subtitle", &chart.subtitle, "x_label", &chart.x_label, "band",
                       &chart.band_name, &chart.band_from, &chart.band_to, "x", &x, "names", &names,
                       "panels", &panels) != 0) {
        return error_set(error, "%s", cause.text);
    }
    chart.point_count = (int)json_array_size(x);
    chart.line_count = (int)json_array_size(names);
    chart.panel_count = (int)json_array_size(panels);
    if (chart.point_count == 0 || chart.point_count > CHART_MAX_POINTS ||
        chart.line_count > CHART_COLORS || chart.panel_count > CHART_MAX_PANELS) {
        return error_set(error, "no points, or too many points, lines or panels");
    }
    read_points(x, chart.x);
    for (int i = 0; i < chart.line_count; i++) {
        chart.lines[i].color = i;
        if (json_unpack_ex(json_array_get(names, (size_t)i), &cause, 0, "s",
                           &chart.lines[i].name) != 0) {
            return error_set(error, "%s", cause.text);
        }
    }
    for (int i = 0; i < chart.panel_count; i++) {
        if (!read_panel(json_array_get(panels, (size_t)i), &chart.panels[i], &cause)) {
            return error_set(error, "%s", cause.text);
        }
    }
    return true;
}

int main(int argc, char **argv)
{
    struct error error = {"usage: draw FILE.svg < CHART.json"};
    json_t *root = argc == 2 ? json_loadf(stdin, 0, NULL) : NULL;
    bool drawn = root != NULL && read_chart(root, &error) && chart_save(&chart, argv[1], &error);
    json_decref(root);
    if (!drawn) {
        fprintf(stderr, "draw: %s\n", error.text);
    }
    return drawn ? EXIT_OK : EXIT_RUNTIME;
}
