// Binds columns to a prepared INSERT and runs it, through SQLite's own functions. One item is one
// run of the statement. See compiled_loader.py.
#include "../../runtime/kernels/common.cuh"

// Holds the addresses of the sqlite3_ functions of these names.
struct SqliteFunctions {
    i64 bind_int64, bind_double, bind_text64, bind_blob64, bind_null, step, reset;
};

// One column of values. Each array has an entry for every row, or is null if no row needs it.
struct SqliteColumn {
    const char* kinds;   // SQLite's codes for its storage classes.
    const i64* numbers;  // Integers, or the bits of doubles.
    const i64 *starts, *sizes;
    const char* bytes;
    const char* heads;  // What goes before each blob, in rows of `head_stride` bytes.
    const i64* head_sizes;
    i64 head_stride;
};

// Binds one row's value of a column, and returns 0 or SQLite's error code. A blob with a head is
// put together at `scratch`, which is then advanced past it.
DEVICE int bind_cell(const SqliteFunctions& sqlite, void* statement, int place,
                     const SqliteColumn& column, i64 row, char*& scratch) {
    typedef unsigned long long Size;
    enum { INTEGER = 1, REAL, TEXT, BLOB, UTF8 = 1 };
    switch (column.kinds[row]) {
        case INTEGER:
            return ((int (*)(void*, int, i64))sqlite.bind_int64)(statement, place,
                                                                 column.numbers[row]);
        case REAL:
            return ((int (*)(void*, int, double))sqlite.bind_double)(
                statement, place, __longlong_as_double(column.numbers[row]));
        case TEXT:
            return (
                (int (*)(void*, int, const char*, Size, void*, unsigned char))sqlite.bind_text64)(
                statement, place, column.bytes + column.starts[row], column.sizes[row], nullptr,
                UTF8);
        case BLOB: {
            const char* blob = column.bytes + column.starts[row];
            i64 size = column.sizes[row];
            if (column.heads) {
                const i64 head = column.head_sizes[row];
                __builtin_memcpy(scratch, column.heads + row * column.head_stride, head);
                __builtin_memcpy(scratch + head, blob, size);
                blob = scratch, size += head, scratch += size;
            }
            return ((int (*)(void*, int, const char*, Size, void*))sqlite.bind_blob64)(
                statement, place, blob, size, nullptr);
        }
        default:
            return ((int (*)(void*, int))sqlite.bind_null)(statement, place);
    }
}

// Inserts rows. Item i takes `rows_each` of them, from `first_row + i * rows_each`. After the first
// error, whose code is left in `failure`, nothing more is done.
KERNEL insert_rows(i64 first, i64 last, SqliteFunctions sqlite, i64 statement,
                   const SqliteColumn* columns, i64 width, i64 first_row, i64 rows_each,
                   void* scratch, int* failure) {
    const int DONE = 101;
    const i64 start = first_row + (first + thread_index()) * rows_each;
    char* spare = (char*)scratch;
    int place = 1;
    for (i64 row = start; row < start + rows_each; ++row)
        for (i64 column = 0; column < width && !*failure; ++column)
            *failure = bind_cell(sqlite, (void*)statement, place++, columns[column], row, spare);
    if (*failure) return;
    const int code = ((int (*)(void*))sqlite.step)((void*)statement);
    if (code != DONE) *failure = code;
    ((int (*)(void*))sqlite.reset)((void*)statement);
}
