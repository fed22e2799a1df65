/* Encodings and decimal marks. */
#include "base/alloc.h"
#include "base/numerals.h"
#include "base/text.h"
#include "io/text_file.h"
#include "tests/testing.h"

#include <iconv.h>
#include <stdio.h>

/* The caller frees what sc_text_file_read makes of `text`, saved in `encoding`. */
static char *saved_and_read(const char *text, const char *encoding)
{
    char bytes[1024], *from = (char *)text, *to = bytes, *read;
    size_t left = strlen(text), room = sizeof bytes;
    iconv_t converter = iconv_open(encoding, "UTF-8");
    assert_int_equal(iconv(converter, &from, &left, &to, &room), 0);
    iconv_close(converter);
    FILE *file = tmpfile();
    assert_that(file, "no temporary file");
    fwrite(bytes, 1, (size_t)(to - bytes), file);
    fflush(file);
    char *path = sc_format("/proc/self/fd/%d", fileno(file));
    sc_error err;
    assert_ok(sc_text_file_read(path, &read, &err));
    free(path);
    fclose(file);
    return read;
}

static void assert_survives(const char *text, const char *encoding)
{
    char *read = saved_and_read(text, encoding);
    assert_string_equal(read, text);
    free(read);
}

/* uchardet alone gets most of these wrong. */
TEST(short_western_files_are_read_in_every_listed_encoding)
{
    const char *const texts[] = {
        "bytes;t\n1024;15 µs\n", "name,x\nRéseau,1\n", "Größe;Zeit\n1;2\n",
        "8×H100 – 3 €\n",        "a,b\n1,2\n",         "# ———— réseau\n1;15 µs\n"};
    const char *const encodings[] = {"UTF-8", "WINDOWS-1252", "UTF-16", "UTF-16LE", "UTF-16BE"};
    for (int i = 0; i < SC_COUNT(texts); i++)
        for (int j = 0; j < SC_COUNT(encodings); j++)
            assert_survives(texts[i], encodings[j]);
}

TEST(other_scripts_are_read_in_the_encodings_that_spreadsheets_save)
{
    assert_survives("Результаты измерения скорости сети на новом кластере\n1024;1,5\n",
                    "WINDOWS-1251");
    assert_survives("新しいクラスタでネットワークの速度を測定した結果です\n1024,1.5\n",
                    "SHIFT_JIS");
    assert_survives("这是我们在新的集群上测量的网络速度，单位是秒\n1024,1.5\n", "GB18030");
}

/* In GB18030, the bytes of "•1•2" in Windows-1252 can be one character. */
TEST(a_wrong_guess_changes_no_number)
{
    const char *const titles[] = {"ÕâÊÇÎÒÃÇÔÚÐÂµÄ¼¯ÈºÉÏ²âÁ¿µÄÍøÂçËÙ¶È", "ÀÁÂÃÄÅ", "••••"};
    for (int i = 0; i < SC_COUNT(titles); i++) {
        char *text = sc_format("%s\n•1•25,1.5\nÁ|7\n", titles[i]),
             *read = saved_and_read(text, "WINDOWS-1252");
        assert_non_null(strstr(read, "25,1.5\n"));
        assert_non_null(strstr(read, "|7\n"));
        free(read);
        free(text);
    }
}

TEST(a_table_has_one_decimal_mark)
{
    static const struct {
        char usual;
        bool whole;
        const char *other, *cell, *expected; /* NULL: refused */
    } cases[] = {{'.', false, "7", "1.250", "1.250"},
                 {',', false, "7", "1,250", "1.250"},
                 {0, false, "0.5", "1,250", "1250"},
                 {0, false, "0,5", "1.250", "1250"},
                 {0, false, "7", "1,250", NULL},
                 {0, true, "7", "1,024", "1024"},
                 {0, true, "7", "1,000", NULL},
                 {',', false, "0.5", "1,250", NULL},
                 {'.', false, "0.5", "0,25", NULL},
                 {',', false, "0,5", "1 234,5 ms", "1234.5 ms"},
                 {',', false, "0,5", "-1,5e-3", "-1.5e-3"},
                 {'.', true, "0.5", "1'048'576", "1048576"},
                 {'.', false, "0.5", "1.2.3", "1.2.3"}};
    for (int i = 0; i < SC_COUNT(cases); i++) {
        sc_numerals numerals = {.usual = cases[i].usual};
        char cell[SC_NUMERAL_SIZE];
        sc_error err;
        snprintf(cell, sizeof cell, "%s", cases[i].cell);
        sc_numerals_observe(&numerals, sc_numeral_read(cases[i].other));
        sc_numerals_observe(&numerals, sc_numeral_read(cell));
        const sc_status status = sc_numerals_respell(&numerals, cases[i].whole, cell, &err);
        assert_int_equal(status, cases[i].expected ? SC_OK : SC_ERR_INPUT);
        assert_string_equal(cell, cases[i].expected ? cases[i].expected : cases[i].cell);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_western_files_are_read_in_every_listed_encoding),
        cmocka_unit_test(other_scripts_are_read_in_the_encodings_that_spreadsheets_save),
        cmocka_unit_test(a_wrong_guess_changes_no_number),
        cmocka_unit_test(a_table_has_one_decimal_mark)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
