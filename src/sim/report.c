/* The table and the JSON come from one list of columns. */
#include "sim/report.h"

#include "sim/scenario.h"

#include <jansson.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    COLUMNS_PER_BLOCK = 8 /* more would not fit a terminal */
};

struct column {
    const char *key;
    const char *heading, *unit;
    int decimals;
    size_t offset; /* of a double in the row's figures */
};

struct row {
    const char *name;
    const void *figures;
};

struct sheet {
    const char *name_key;
    const struct column *columns;
    size_t column_count;
    struct row rows[LINEUP_MAX];
    int row_count;
};

#define COLUMN(type, member, heading, unit, decimals)                   \
    {                                                                   \
#member, heading, unit, decimals, offsetof(struct type, member) \
    }

static const struct column contention_columns[] = {
    COLUMN(contention_result, calls, "calls", "writes", 1),
    COLUMN(contention_result, completion_ms, "completion", "ms", 1),
};

static const struct column traffic_columns[] = {
    COLUMN(figures, success_pct, "success", "%", 2),
    COLUMN(figures, success_after_retry_pct, "after retry", "%", 2),
    COLUMN(figures, p99_latency_ms, "p99 latency", "ms", 1),
    COLUMN(figures, retry_storm_rps, "peak retries", "per second", 0),
    COLUMN(figures, server_load_pct, "peak load", "% capacity", 1),
    COLUMN(figures, amplification, "amplification", "whole run", 3),
    COLUMN(figures, trouble_load, "amplification", "in trouble", 3),
    COLUMN(figures, recovery_ms, "recovery", "ms", 0),
    COLUMN(figures, trouble_success_pct, "success", "% in trouble", 2),
    COLUMN(figures, prompt_pct, "prompt", "% in trouble", 2),
    COLUMN(figures, goodput_pct, "goodput", "% capacity", 1),
    COLUMN(figures, bystander_success_pct, "bystanders", "% success", 2),
};

static const struct column herd_columns[] = {
    COLUMN(figures, success_pct, "success", "%", 2),
    COLUMN(figures, success_after_retry_pct, "after retry", "%", 2),
    COLUMN(figures, p99_latency_ms, "p99 latency", "ms", 1),
    COLUMN(figures, retry_storm_rps, "peak retries", "per second", 0),
    COLUMN(figures, server_load_pct, "peak load", "% capacity", 1),
    COLUMN(figures, amplification, "amplification", "whole run", 3),
    COLUMN(figures, recovery_ms, "drained in", "ms", 0),
};

static double cell_value(const struct row *row, const struct column *column)
{
    return *(const double *)((const char *)row->figures + column->offset);
}

static json_t *cell_json(const struct row *row, const struct column *column)
{
    double scale = pow(10, column->decimals);
    double value = round(cell_value(row, column) * scale) / scale;
    return isfinite(value) ? json_real(value) : json_null();
}

static bool print_json(const struct sheet *sheet)
{
    json_t *list = json_array();
    int status = 0;
    for (const struct row *row = sheet->rows; row < sheet->rows + sheet->row_count; row++) {
        json_t *object = json_pack("{ss}", sheet->name_key, row->name);
        for (size_t i = 0; i < sheet->column_count; i++) {
            const struct column *column = &sheet->columns[i];
            status |= json_object_set_new(object, column->key, cell_json(row, column));
        }
        status |= json_array_append_new(list, object);
    }
    if (status == 0) {
        status = json_dumpf(list, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
        putchar('\n');
    }
    json_decref(list);
    return status == 0 || ferror(stdout) != 0; /* main reports a failed write as what it is */
}

static int column_width(const struct column *column)
{
    return 2 + (int)MAX(strlen(column->heading), strlen(column->unit));
}

static void print_cell(const struct row *row, const struct column *column)
{
    double value = cell_value(row, column);
    if (isfinite(value)) {
        printf(" %*.*f", column_width(column) - 1, column->decimals, value);
    } else {
        printf("%*s", column_width(column), isnan(value) ? "-" : "never");
    }
}

/* Two lines of headings, and then the rows. */
static void print_block(const struct sheet *sheet, const struct column *first,
                        const struct column *end)
{
    int name_width = 0;
    for (int row = 0; row < sheet->row_count; row++) {
        name_width = MAX(name_width, (int)strlen(sheet->rows[row].name));
    }
    printf("%-*s", name_width, sheet->name_key);
    for (const struct column *column = first; column < end; column++) {
        printf("%*s", column_width(column), column->heading);
    }
    printf("\n%*s", name_width, "");
    for (const struct column *column = first; column < end; column++) {
        printf("%*s", column_width(column), column->unit);
    }
    for (int row = 0; row < sheet->row_count; row++) {
        printf("\n%-*s", name_width, sheet->rows[row].name);
        for (const struct column *column = first; column < end; column++) {
            print_cell(&sheet->rows[row], column);
        }
    }
    putchar('\n');
}

static void print_table(const struct sheet *sheet, const struct world *world)
{
    char conditions[SCENARIO_LINE_SIZE];
    printf("%s\n%s\n", scenario_texts[world->scenario].summary,
           scenario_describe(world, conditions));
    for (size_t first = 0; first < sheet->column_count; first += COLUMNS_PER_BLOCK) {
        size_t end = MIN(first + COLUMNS_PER_BLOCK, sheet->column_count);
        putchar('\n');
        print_block(sheet, sheet->columns + first, sheet->columns + end);
    }
}

static bool print_sheet(const struct sheet *sheet, const struct options *options)
{
    if (options->json) {
        return print_json(sheet);
    }
    print_table(sheet, &options->world);
    return true;
}

bool report_contention(const struct options *options, const struct contention_result *results)
{
    struct sheet sheet = {
        .name_key = "strategy",
        .columns = contention_columns,
        .column_count = COUNT_OF(contention_columns),
        .row_count = CONTENTION_STRATEGIES,
    };
    for (int i = 0; i < sheet.row_count; i++) {
        sheet.rows[i] = (struct row){contention_strategies[i].name, &results[i]};
    }
    return print_sheet(&sheet, options);
}

bool report_traffic(const struct options *options, const struct lineup *lineup,
                    struct tally *const *tallies)
{
    bool herd = options->world.scenario == SCENARIO_HERD;
    struct sheet sheet = {
        .name_key = herd ? "strategy" : "policy",
        .columns = herd ? herd_columns : traffic_columns,
        .column_count = herd ? COUNT_OF(herd_columns) : COUNT_OF(traffic_columns),
        .row_count = lineup->count,
    };
    struct figures figures[LINEUP_MAX];
    for (int i = 0; i < sheet.row_count; i++) {
        figures[i] = tally_figures(tallies[i]);
        sheet.rows[i] = (struct row){lineup->contenders[i].name, &figures[i]};
    }
    return print_sheet(&sheet, options);
}
