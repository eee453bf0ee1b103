/* Lays out a title, a legend and a grid of panels, and writes them as SVG. */
#include "sim/chart.h"

#include "sim/axis.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* In pixels. */
enum {
    COLUMNS = 2,
    PANEL_WIDTH = 440,
    PANEL_HEIGHT = 250,
    WIDTH = COLUMNS * PANEL_WIDTH,
    MARGIN = 20,
    PLOT_LEFT = 70,
    PLOT_TOP = 32,
    PLOT_WIDTH = 348,
    PLOT_HEIGHT = 166,
    PLOT_BOTTOM = PLOT_TOP + PLOT_HEIGHT,
    LEGEND_TOP = 78,
    LEGEND_ROW = 21,
    SWATCH_WIDTH = 26,
    LETTER_WIDTH = 7,
};

/* Okabe and Ito's hues, which colour-blind readers can tell apart, shaded for each background. */
static const char *const light_colors[CHART_COLORS] = {
    "#6e7781", "#d55e00", "#0072b2", "#009e73", "#b8548f", "#b98400", "#2fa4d9", "#5b3fc4",
};
static const char *const dark_colors[CHART_COLORS] = {
    "#9aa4af", "#ff8a47", "#4da3ff", "#2fd0a0", "#e891c3", "#f0d042", "#9be0ff", "#a995ff",
};

static void put_escaped(FILE *out, const char *text)
{
    for (; *text != '\0'; text++) {
        if (strchr("&<>", *text) != NULL) {
            fprintf(out, "&#%d;", *text);
        } else {
            fputc(*text, out);
        }
    }
}

static void put_text(FILE *out, const char *style, double x, double y, const char *text)
{
    fprintf(out, "<text class=\"%s\" x=\"%.1f\" y=\"%.1f\">", style, x, y);
    put_escaped(out, text);
    fputs("</text>\n", out);
}

static void put_colors(FILE *out, const char *const colors[CHART_COLORS])
{
    for (int color = 0; color < CHART_COLORS; color++) {
        fprintf(out, ".c%d{stroke:%s}", color, colors[color]);
    }
}

/* The picture has its own background, so it stays legible on a page of the other theme. */
static void put_style(FILE *out)
{
    fputs("<style>\n"
          "text{font:12px system-ui,Helvetica,Arial,sans-serif;fill:#1f2328}\n"
          ".title{font-size:18px;font-weight:600}.heading{font-size:13px;font-weight:600}\n"
          ".note{fill:#57606a}.middle{text-anchor:middle}.end{text-anchor:end}\n"
          ".page{fill:#fff}.band{fill:#888;opacity:.16}.grid{stroke:#888;opacity:.3}\n"
          ".line{fill:none;stroke-width:1.8;stroke-linejoin:round;stroke-linecap:round}\n"
          ".dashed{stroke-dasharray:4 5;stroke-width:2.4}\n",
          out);
    put_colors(out, light_colors);
    fputs("\n@media (prefers-color-scheme:dark){\n"
          ".page{fill:#0d1117}text{fill:#e6edf3}.note{fill:#a5afba}\n",
          out);
    put_colors(out, dark_colors);
    fputs("}\n</style>\n", out);
}

static void open_path(FILE *out, const struct chart_line *line)
{
    fprintf(out, "<path class=\"line c%d%s\" d=\"", line->color, line->dashed ? " dashed" : "");
}

static void put_band(FILE *out, double x, int y, double width, int height)
{
    fprintf(out, "<rect class=\"band\" x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\"/>\n", x, y,
            width, height);
}

static bool has_band(const struct chart *chart)
{
    return chart->band_to > chart->band_from;
}

struct spot {
    int x, y;
};

/* An entry for each line, then one for the band. */
static int legend_size(const struct chart *chart)
{
    return chart->line_count + has_band(chart);
}

static const char *legend_name(const struct chart *chart, int entry)
{
    return entry < chart->line_count ? chart->lines[entry].name : chart->band_name;
}

static struct spot legend_spot(const struct chart *chart, int entry)
{
    struct spot spot = {MARGIN, LEGEND_TOP};
    int previous_width = 0;
    for (int i = 0; i <= entry; i++) {
        int width = SWATCH_WIDTH + LETTER_WIDTH * (int)strlen(legend_name(chart, i)) + MARGIN;
        spot.x += previous_width;
        if (i > 0 && spot.x + width > WIDTH) {
            spot = (struct spot){MARGIN, spot.y + LEGEND_ROW};
        }
        previous_width = width;
    }
    return spot;
}

static void put_legend(FILE *out, const struct chart *chart)
{
    fputs("<g id=\"legend\">\n", out);
    for (int entry = 0; entry < legend_size(chart); entry++) {
        struct spot spot = legend_spot(chart, entry);
        if (entry < chart->line_count) {
            open_path(out, &chart->lines[entry]);
            fprintf(out, "M%d %dh%d\"/>\n", spot.x, spot.y - 4, SWATCH_WIDTH - 4);
        } else {
            put_band(out, spot.x, spot.y - 11, SWATCH_WIDTH - 4, 14);
        }
        put_text(out, "name", spot.x + SWATCH_WIDTH + 2, spot.y, legend_name(chart, entry));
    }
    fputs("</g>\n", out);
}

static struct axis x_axis(const struct chart *chart)
{
    double last = chart->x[chart->point_count - 1];
    return chart->log_x ? axis_logarithmic(chart->x[0], last) : axis_linear(last);
}

static struct axis y_axis(const struct chart *chart, const struct chart_panel *panel)
{
    double high = panel->y_reach;
    double low = INFINITY;
    for (int line = 0; line < chart->line_count; line++) {
        for (int point = 0; point < chart->point_count; point++) {
            double y = panel->y[line][point];
            high = fmax(high, y);
            low = y > 0 ? fmin(low, y) : low;
        }
    }
    return panel->log_y && isfinite(low) ? axis_logarithmic(low, high) : axis_linear(high);
}

static double x_pixel(const struct axis *axis, double value)
{
    return PLOT_LEFT + PLOT_WIDTH * axis_position(axis, value);
}

static void put_grid(FILE *out, const struct axis *across, const struct axis *up)
{
    char label[AXIS_LABEL_SIZE];
    for (int tick = 0; tick <= across->steps; tick++) {
        double x = PLOT_LEFT + (double)PLOT_WIDTH * tick / across->steps;
        fprintf(out, "<path class=\"grid\" d=\"M%.1f %dv5\"/>\n", x, PLOT_BOTTOM);
        put_text(out, "note middle", x, PLOT_BOTTOM + 18, axis_label(across, tick, label));
    }
    for (int tick = 0; tick <= up->steps; tick++) {
        double y = PLOT_BOTTOM - (double)PLOT_HEIGHT * tick / up->steps;
        fprintf(out, "<path class=\"grid\" d=\"M%d %.1fh%d\"/>\n", PLOT_LEFT, y, PLOT_WIDTH);
        put_text(out, "note end", PLOT_LEFT - 7, y + 4, axis_label(up, tick, label));
    }
}

static void put_line(FILE *out, const struct chart *chart, const double *values,
                     const struct axis *across, const struct axis *up)
{
    bool pen_down = false;
    for (int point = 0; point < chart->point_count; point++) {
        if (!isnan(values[point])) {
            /* The empty stroke after a move makes a lone point show as a dot. */
            fprintf(out, pen_down ? "L%.1f %.1f" : "M%.1f %.1fh0", x_pixel(across, chart->x[point]),
                    PLOT_BOTTOM - PLOT_HEIGHT * axis_position(up, values[point]));
        }
        pen_down = !isnan(values[point]);
    }
}

static void put_panel(FILE *out, const struct chart *chart, const struct chart_panel *panel)
{
    struct axis across = x_axis(chart);
    struct axis up = y_axis(chart, panel);
    put_text(out, "heading", PLOT_LEFT, PLOT_TOP - 12, panel->title);
    put_text(out, "note middle x-label", PLOT_LEFT + PLOT_WIDTH / 2.0, PLOT_BOTTOM + 36,
             chart->x_label);
    fputs("<g transform=\"rotate(-90)\">", out);
    put_text(out, "note middle y-label", -(PLOT_TOP + PLOT_HEIGHT / 2.0), MARGIN + 6,
             panel->y_label);
    fputs("</g>\n", out);
    if (has_band(chart)) {
        double from = x_pixel(&across, chart->band_from);
        put_band(out, from, PLOT_TOP, x_pixel(&across, chart->band_to) - from, PLOT_HEIGHT);
    }
    put_grid(out, &across, &up);
    for (int line = 0; line < chart->line_count; line++) {
        open_path(out, &chart->lines[line]);
        put_line(out, chart, panel->y[line], &across, &up);
        fputs("\"/>\n", out);
    }
}

static void put_chart(FILE *out, const struct chart *chart)
{
    int top = legend_spot(chart, legend_size(chart) - 1).y + 12;
    int height = top + (chart->panel_count + COLUMNS - 1) / COLUMNS * PANEL_HEIGHT;
    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" role=\"img\" width=\"%d\" height=\"%d\" "
            "viewBox=\"0 0 %d %d\">\n<title>",
            WIDTH, height, WIDTH, height);
    put_escaped(out, chart->title);
    fputs("</title>\n", out);
    put_style(out);
    fputs("<rect class=\"page\" width=\"100%\" height=\"100%\" rx=\"6\"/>\n", out);
    put_text(out, "title", MARGIN, 32, chart->title);
    put_text(out, "note", MARGIN, 52, chart->subtitle);
    put_legend(out, chart);
    for (int panel = 0; panel < chart->panel_count; panel++) {
        fprintf(out, "<g class=\"panel\" transform=\"translate(%d %d)\">\n",
                panel % COLUMNS * PANEL_WIDTH, top + panel / COLUMNS * PANEL_HEIGHT);
        put_panel(out, chart, &chart->panels[panel]);
        fputs("</g>\n", out);
    }
    fputs("</svg>\n", out);
}

bool chart_save(const struct chart *chart, const char *path, struct error *error)
{
    FILE *out = fopen(path, "we");
    if (out != NULL) {
        put_chart(out, chart);
        bool written = ferror(out) == 0;
        if (fclose(out) == 0 && written) {
            return true;
        }
    }
    return error_set(error, "cannot write %s: %s", path, strerror(errno));
}
