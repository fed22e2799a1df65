#include "io/hdf5/tables.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "base/text.h"
#include "framework/settings.h"

#include <hdf5.h>

#include <string.h>

#define REMEDY "restore it from a copy, or measure into a new file"

enum { MAX_ROWS = 1 << 27, MAX_EXPANSION = 2048 /* beyond deflate's, of 1032 */ };

typedef struct {
    sc_profile *profile;
    sc_table_id table;
    const sc_column *column;
    bool is_first; /* of its table, so it says how many rows there are */
    int64_t file_bytes;
} destination;

static bool is_plausible(const sc_column *column, const char *cell)
{
    switch (column->type) {
    case SC_COLUMN_INT:
        return *(const int *)cell >= column->min && *(const int *)cell <= SC_MAX_DIMENSION;
    case SC_COLUMN_LONG:
        return *(const int64_t *)cell >= 0 && *(const int64_t *)cell <= SC_MAX_WORK_BYTES;
    case SC_COLUMN_REAL:
        return *(const double *)cell >= 0 && *(const double *)cell < 1e15;
    case SC_COLUMN_BOOL:
        return *(const uint8_t *)cell <= 1;
    default:
        return true;
    }
}

static bool unpack_text(const destination *to, const char *packed, size_t width, char *cell)
{
    char *text = sc_alloc((int64_t)width + 1, 1);
    memcpy(text, packed, width);
    sc_job job = {0};
    sc_error unused;
    bool known = true;
    if (to->column->type == SC_COLUMN_TEXT) {
        *(const char **)cell = sc_profile_intern(to->profile, text);
    } else if (to->column->type == SC_COLUMN_CHOICE) {
        known = sc_name_parse(to->column->choices, text, (int *)cell, &unused) == SC_OK;
    } else {
        known = sc_setting_parse(&sc_settings[SC_SETTING_framework], text, &job, &unused) == SC_OK;
        *(const sc_framework_traits **)cell = job.framework;
    }
    free(text);
    return known;
}

static bool unpack(const destination *to, const char *packed, size_t width)
{
    const sc_column *column = to->column;
    const size_t stride = sc_tables[to->table].row_bytes, bytes = sc_column_bytes(column->type);
    const int64_t n_rows = sc_profile_count(to->profile, to->table);
    char *cell = (char *)sc_profile_rows(to->profile, to->table) + column->offset;
    for (int64_t r = 0; r < n_rows; r++, cell += stride, packed += width) {
        if (column->type < SC_COLUMN_TEXT)
            memcpy(cell, packed, bytes);
        else if (r > 0 && memcmp(packed, packed - width, width) == 0)
            memcpy(cell, cell - stride, bytes);
        else if (!unpack_text(to, packed, width, cell))
            return false;
        if (!is_plausible(column, cell))
            return false;
    }
    return true;
}

static bool read_values(hid_t set, hid_t stored, int64_t n_rows, const destination *to)
{
    const bool is_text = to->column->type >= SC_COLUMN_TEXT;
    const H5T_class_t kind = H5Tget_class(stored);
    if (is_text ? kind != H5T_STRING || H5Tis_variable_str(stored) != 0
                : kind != H5T_INTEGER && kind != H5T_FLOAT)
        return false;
    const hid_t type = is_text ? stored : sc_hdf5_number_type(to->column->type);
    const size_t width = H5Tget_size(type);
    if (n_rows < 0 || n_rows > MAX_ROWS ||
        (double)n_rows * (double)width > (double)to->file_bytes * MAX_EXPANSION)
        return false;
    if (to->is_first)
        sc_profile_reserve(to->profile, to->table, n_rows);
    if (n_rows != sc_profile_count(to->profile, to->table))
        return false;
    char *packed = sc_alloc(n_rows, width);
    const bool ok =
        H5Dread(set, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, packed) >= 0 && unpack(to, packed, width);
    free(packed);
    return ok;
}

static void fill_absent(const destination *to)
{
    const sc_column *column = to->column;
    const double number = strtod(column->absent, NULL);
    for (int64_t r = 0; r < sc_profile_count(to->profile, to->table); r++) {
        char *cell = (char *)sc_profile_rows(to->profile, to->table) +
                     (size_t)r * sc_tables[to->table].row_bytes + column->offset;
        if (column->type >= SC_COLUMN_TEXT)
            unpack_text(to, column->absent, strlen(column->absent), cell);
        else if (column->type == SC_COLUMN_REAL)
            *(double *)cell = number;
        else if (column->type == SC_COLUMN_INT)
            *(int *)cell = (int)number;
        else if (column->type == SC_COLUMN_BOOL)
            *(bool *)cell = number != 0;
        else
            *(int64_t *)cell = (int64_t)number;
    }
}

static sc_status read_column(hid_t file, const destination *to, sc_error *err)
{
    char path[96];
    snprintf(path, sizeof path, "%s/%s", sc_tables[to->table].name, to->column->name);
    /* A failure to tell is negative, and goes on to be reported as damage. */
    if (to->column->absent && (H5Lexists(file, sc_tables[to->table].name, H5P_DEFAULT) == 0 ||
                               H5Lexists(file, path, H5P_DEFAULT) == 0)) {
        fill_absent(to);
        return SC_OK;
    }
    const hid_t set = H5Dopen2(file, path, H5P_DEFAULT);
    if (set < 0)
        return sc_fail(err, SC_ERR_INPUT, "it is damaged: column %s is missing; " REMEDY, path);
    const hid_t space = H5Dget_space(set), type = H5Dget_type(set);
    const bool ok =
        space >= 0 && type >= 0 && read_values(set, type, H5Sget_simple_extent_npoints(space), to);
    H5Tclose(type);
    H5Sclose(space);
    H5Dclose(set);
    return ok ? SC_OK : sc_fail(err, SC_ERR_INPUT, "it is damaged in column %s; " REMEDY, path);
}

/* A lone number, or with `is_text`, a short fixed-length string. */
static bool read_attribute(hid_t file, const char *name, bool is_text, void *to, size_t room)
{
    const hid_t attribute = H5Aopen(file, name, H5P_DEFAULT);
    if (attribute < 0)
        return false;
    const hid_t space = H5Aget_space(attribute), type = H5Aget_type(attribute);
    const bool fits = !is_text || (H5Tget_class(type) == H5T_STRING &&
                                   H5Tis_variable_str(type) == 0 && H5Tget_size(type) < room);
    const bool ok = fits && H5Sget_simple_extent_npoints(space) == 1 &&
                    H5Aread(attribute, is_text ? type : H5T_NATIVE_INT, to) >= 0;
    H5Tclose(type);
    H5Sclose(space);
    H5Aclose(attribute);
    return ok;
}

static sc_status refuse_newer(int major, int minor, sc_error *err)
{
    return sc_fail(
        err, SC_ERR_INPUT,
        "its format, %d.%d, is newer than the %d.%d that this stagecut reads; upgrade stagecut",
        major, minor, SC_FORMAT_MAJOR, SC_FORMAT_MINOR);
}

static sc_status read_version(hid_t file, int *minor, sc_error *err)
{
    char format[64] = "";
    int major = 0;
    if (!read_attribute(file, "format", true, format, sizeof format) ||
        strcmp(format, SC_FORMAT_NAME) != 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "it is HDF5, but not a stagecut profile; give a file that 'stagecut "
                       "profile' or 'import' wrote");
    if (!read_attribute(file, "version_major", false, &major, sizeof major) ||
        !read_attribute(file, "version_minor", false, minor, sizeof *minor) || major < 1)
        return sc_fail(err, SC_ERR_INPUT, "it is damaged: its version is missing; " REMEDY);
    return major > SC_FORMAT_MAJOR ? refuse_newer(major, *minor, err) : SC_OK;
}

/* Everything that readers follow without looking. */
static sc_status check_references(const sc_profile *p, sc_error *err)
{
    bool ok = true;
    for (int64_t i = 0; i < p->n_jobs; i++)
        ok = ok && sc_profile_run(p, p->jobs[i].run) && sc_profile_model(p, p->jobs[i].model) &&
             p->jobs[i].settings.dropout < 1;
    for (int64_t i = 0; i < p->n_layers; i++)
        ok = ok && sc_profile_job(p, p->layers[i].run) && p->layers[i].first <= p->layers[i].last &&
             p->layers[i].last < SC_MAX_CUTPOINTS;
    for (int64_t i = 0; i < p->n_devices; i++)
        ok = ok && sc_profile_run(p, p->devices[i].run) &&
             sc_profile_class(p, p->devices[i].class_id);
    return ok ? SC_OK
              : sc_fail(err, SC_ERR_INPUT, "it is damaged: its tables do not agree; " REMEDY);
}

static sc_status read_tables(hid_t file, const sc_table_schema *tables, sc_profile *profile,
                             sc_error *err)
{
    hsize_t file_bytes = 0;
    H5Fget_filesize(file, &file_bytes);
    for (sc_table_id table = 0; table < SC_N_TABLES; table++)
        for (const sc_column *first = tables[table].columns, *c = first; c->name; c++)
            SC_TRY(read_column(
                file, &(destination){profile, table, c, c == first, (int64_t)file_bytes}, err));
    return check_references(profile, err);
}

sc_status sc_hdf5_read_as(const sc_table_schema *tables, const char *path, sc_profile *profile,
                          int *minor, sc_error *err)
{
    const hid_t file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
    if (file < 0)
        return sc_fail(err, SC_ERR_INPUT, "it is truncated or damaged; " REMEDY);
    sc_status status = read_version(file, minor, err);
    /* What looks like damage in a later minor version is likelier a new name, as of a framework. */
    if (status == SC_OK && read_tables(file, tables, profile, err) != SC_OK)
        status =
            *minor > SC_FORMAT_MINOR ? refuse_newer(SC_FORMAT_MAJOR, *minor, err) : SC_ERR_INPUT;
    H5Fclose(file);
    return status;
}

sc_status sc_hdf5_read(const char *path, sc_profile *profile, int *minor, sc_error *err)
{
    return sc_hdf5_read_as(sc_tables, path, profile, minor, err);
}
