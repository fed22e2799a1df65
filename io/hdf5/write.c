#include "io/hdf5/tables.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/text.h"
#include "io/profile_file.h"

#include <errno.h>
#include <hdf5.h>
#include <string.h>

enum { CHUNK_BYTES = 1 << 19, COMPRESS_FROM_BYTES = 4096 };

void sc_hdf5_set_up(void)
{
    /* Files are replaced, never changed, so HDF5's locks could only fail on NFS and Lustre. */
    setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);
    H5dont_atexit(); /* Its exit handler crashes on a file that a full disk left open. */
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

static hid_t text_type(size_t width)
{
    const hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, width);
    H5Tset_strpad(type, H5T_STR_NULLPAD);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

static const char *text_at(const sc_column *column, const char *cell)
{
    if (column->type == SC_COLUMN_FRAMEWORK)
        return sc_job_traits(&(sc_job){.framework = *(const sc_framework_traits *const *)cell})
            ->name;
    return column->type == SC_COLUMN_TEXT ? *(const char *const *)cell
                                          : column->choices[*(const int *)cell];
}

/* A column's values side by side. The caller frees them and closes *type. */
static char *pack(const sc_profile *profile, sc_table_id table, const sc_column *column,
                  hid_t *type)
{
    const int64_t n_rows = sc_profile_count(profile, table);
    const size_t stride = sc_tables[table].row_bytes;
    const char *rows = sc_profile_rows(profile, table);
    const bool is_text = column->type >= SC_COLUMN_TEXT;
    size_t width = is_text ? 1 : sc_column_bytes(column->type);
    for (size_t r = 0; is_text && r < (size_t)n_rows; r++)
        width = SC_MAX(width, strlen(text_at(column, rows + r * stride + column->offset)));

    char *packed = sc_alloc(n_rows, width);
    for (size_t r = 0; r < (size_t)n_rows; r++) {
        const char *cell = rows + r * stride + column->offset;
        if (is_text)
            strncpy(packed + r * width, text_at(column, cell), width);
        else
            memcpy(packed + r * width, cell, width);
    }
    *type = is_text ? text_type(width) : H5Tcopy(sc_hdf5_number_type(column->type));
    return packed;
}

static bool write_column(hid_t group, const sc_profile *profile, sc_table_id table,
                         const sc_column *column)
{
    hid_t type;
    char *packed = pack(profile, table, column, &type);
    const hsize_t n_rows = (hsize_t)sc_profile_count(profile, table), width = H5Tget_size(type);
    const hsize_t chunk = SC_MIN(n_rows, SC_MAX(CHUNK_BYTES / width, 1));
    const hid_t space = H5Screate_simple(1, &n_rows, NULL), layout = H5Pcreate(H5P_DATASET_CREATE);
    if (n_rows > 0) {
        H5Pset_chunk(layout, 1, &chunk);
        if (n_rows * width >= COMPRESS_FROM_BYTES && H5Zfilter_avail(H5Z_FILTER_DEFLATE) > 0 &&
            column->type != SC_COLUMN_REAL) /* Timings are noise, which does not compress. */
            H5Pset_deflate(layout, 1);
        H5Pset_fletcher32(layout);
    }
    const hid_t set =
        H5Dcreate2(group, column->name, type, space, H5P_DEFAULT, layout, H5P_DEFAULT);
    bool ok = set >= 0 && H5Dwrite(set, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, packed) >= 0;
    ok = set >= 0 && H5Dclose(set) >= 0 && ok;
    H5Pclose(layout);
    H5Sclose(space);
    H5Tclose(type);
    free(packed);
    return ok;
}

static bool write_table(hid_t file, const sc_profile *profile, sc_table_id table)
{
    const hid_t group =
        H5Gcreate2(file, sc_tables[table].name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    bool ok = group >= 0;
    for (const sc_column *column = sc_tables[table].columns; ok && column->name; column++)
        ok = write_column(group, profile, table, column);
    return group >= 0 && H5Gclose(group) >= 0 && ok;
}

static bool write_attribute(hid_t file, const char *name, hid_t type, const void *value)
{
    const hid_t space = H5Screate(H5S_SCALAR);
    const hid_t attribute = H5Acreate2(file, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    const bool ok = attribute >= 0 && H5Awrite(attribute, type, value) >= 0;
    H5Sclose(space);
    return attribute >= 0 && H5Aclose(attribute) >= 0 && ok;
}

bool sc_hdf5_write(const char *path, const sc_profile *profile)
{
    /* From this version on, HDF5 has checksums on all of its own records. */
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS), name_type = text_type(strlen(SC_FORMAT_NAME));
    H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110);
    const hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    if (file >= 0)
        errno = 0;
    bool ok = file >= 0 && write_attribute(file, "format", name_type, SC_FORMAT_NAME) &&
              write_attribute(file, "version_major", H5T_NATIVE_INT, &(int){SC_FORMAT_MAJOR}) &&
              write_attribute(file, "version_minor", H5T_NATIVE_INT, &(int){SC_FORMAT_MINOR});
    for (sc_table_id table = 0; ok && table < SC_N_TABLES; table++)
        ok = write_table(file, profile, table);
    ok = file >= 0 && H5Fclose(file) >= 0 && ok;
    H5Tclose(name_type);
    H5Pclose(access);
    return ok;
}

int64_t sc_hdf5_number_type(sc_column_type type)
{
    switch (type) {
    case SC_COLUMN_ID:
        return H5T_NATIVE_UINT64;
    case SC_COLUMN_INT:
        return H5T_NATIVE_INT;
    case SC_COLUMN_LONG:
        return H5T_NATIVE_INT64;
    case SC_COLUMN_REAL:
        return H5T_NATIVE_DOUBLE;
    default:
        return H5T_NATIVE_UINT8;
    }
}

char *sc_profile_library_version(void)
{
    unsigned major = 0, minor = 0, release = 0;
    sc_hdf5_set_up();
    H5get_libversion(&major, &minor, &release);
    return sc_format("HDF5 %u.%u.%u", major, minor, release);
}
