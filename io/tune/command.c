#include "io/tune/command.h"

#include "base/alloc.h"
#include "base/suggest.h"
#include "io/tune/tree.h"

#include <string.h>

/* The next {name}, which *at moves past. ${NAME} is a shell's. The caller frees it. */
static char *next_placeholder(const char *word, const char **at)
{
    for (const char *open = *at; (open = strchr(open, '{')); open++) {
        const size_t length = strspn(open + 1, "abcdefghijklmnopqrstuvwxyz_");
        if (length > 0 && open[1 + length] == '}' && (open == word || open[-1] != '$')) {
            *at = open + length + 2;
            return sc_format("%.*s", (int)length, open + 1);
        }
    }
    return NULL;
}

static char *fill_in(const char *word, json_t *values)
{
    sc_text text = {0};
    const char *copied = word, *at = word;
    for (char *name; (name = next_placeholder(word, &at)); free(name))
        if (json_object_get(values, name)) {
            char *value = sc_tree_spell(json_object_get(values, name));
            sc_text_add(&text, "%.*s%s", (int)(at - copied) - (int)strlen(name) - 2, copied, value);
            copied = at;
            free(value);
        }
    sc_text_add(&text, "%s", copied);
    return sc_text_take(&text);
}

static json_t *placeholders(const sc_study *study, const sc_tune_option *option, const char *folder)
{
    json_t *values = sc_option_json(option), *settings = study->dialect->settings(study, option);
    json_object_update(values, settings);
    json_decref(settings);
    sc_tree_set(values, "gpus", json_integer(sc_mesh_gpus(option->layout.mesh)));
    sc_tree_set(values, "trial_dir", sc_json_text(folder));
    return values;
}

static bool names(const sc_trial_command *command, const char *name)
{
    char *placeholder = sc_format("{%s}", name);
    bool found = false;
    for (int i = 0; i < command->n_words; i++)
        found |= strstr(command->words[i], placeholder) != NULL;
    free(placeholder);
    return found;
}

/* Gives how many placeholders it has. Other words in braces may be the command's own. */
static int check_word(sc_study *study, const char *word, json_t *values)
{
    int count = 0;
    const char *at = word, *key;
    for (char *name; (name = next_placeholder(word, &at)); free(name)) {
        sc_suggestion nearest = {.typed = name};
        json_t *value;
        json_object_foreach(values, key, value)
        {
            sc_suggestion_offer(&nearest, key);
        }
        if (json_object_get(values, name))
            count++;
        else
            sc_notes_add(&study->notes,
                         "{%.40s} is no placeholder, and is passed on as it is; there is {%s}",
                         name, nearest.best ? nearest.best : "tp");
    }
    return count;
}

static bool varies(const sc_study *study, const char *key)
{
    json_t *first = study->dialect->settings(study, &study->options[0]);
    bool found = false;
    for (int i = 1; i < study->n_options && !found && json_object_get(first, key); i++) {
        json_t *other = study->dialect->settings(study, &study->options[i]);
        found = !json_equal(json_object_get(first, key), json_object_get(other, key));
        json_decref(other);
    }
    json_decref(first);
    return found;
}

/* Trials that differ only in such a setting would be one and the same. */
static void note_unpassed(sc_study *study, const sc_trial_command *command)
{
    json_t *run_cmd = sc_tree_get(study->document, "run_cmd");
    for (const char *const(*pair)[2] = study->dialect->passed; (*pair)[0]; pair++) {
        const char *ours = (*pair)[0], *key = (*pair)[1];
        if (!names(command, ours) && !names(command, key) && !sc_tree_get(run_cmd, key) &&
            varies(study, key))
            sc_notes_add(&study->notes, "%s varies, but does not reach the command; put {%s} in it",
                         key, key);
    }
}

sc_status sc_trial_check(sc_study *study, const sc_trial_command *command, sc_error *err)
{
    const sc_dialect *dialect = study->dialect;
    json_t *values = placeholders(study, &study->options[0], "");
    int count = 0;
    if (dialect->file)
        sc_tree_set(values, dialect->file, json_null());
    for (int i = 0; i < command->n_words; i++)
        count += check_word(study, command->words[i], values);
    json_decref(values);
    if (!dialect->passed || command->n_words == 0 ||
        (dialect->file && names(command, dialect->file)))
        return SC_OK;
    if (dialect->needs_placeholder && count == 0 && study->n_options > 1)
        return sc_fail(err, SC_ERR_INPUT,
                       "the command has no placeholder, so every trial would be the same; put in "
                       "{tp}, {pp}, {microbatch} and so on, or {plan}");
    note_unpassed(study, command);
    return SC_OK;
}

/* The caller frees it and its words. */
static char **arguments_of(const sc_trial_command *command, const sc_trial_setup *setup,
                           json_t *values)
{
    char **argv = NULL;
    int argc = 0;
    bool filled = false;
    for (int i = 0; i < command->n_words; i++) {
        SC_APPEND(argv, argc, fill_in(command->words[i], values));
        filled |= strcmp(argv[i], command->words[i]) != 0;
    }
    for (size_t i = 0; i < json_array_size(setup->arguments); i++)
        SC_APPEND(argv, argc, sc_tree_spell(json_array_get(setup->arguments, i)));
    for (size_t i = 0; !filled && i < json_array_size(setup->fallback); i++)
        SC_APPEND(argv, argc, sc_tree_spell(json_array_get(setup->fallback, i)));
    SC_APPEND(argv, argc, NULL);
    return argv;
}

sc_filled_command sc_command_fill(const sc_trial_command *command, const sc_study *study,
                                  const sc_tune_option *option, const sc_trial_setup *setup)
{
    json_t *values = placeholders(study, option, setup->folder);
    json_object_update(values, setup->paths);
    const sc_filled_command filled = {arguments_of(command, setup, values),
                                      fill_in(command->log ? command->log : "", values)};
    json_decref(values);
    return filled;
}

void sc_filled_command_free(sc_filled_command *command)
{
    for (char **word = command->argv; *word; word++)
        free(*word);
    free(command->argv);
    free(command->log);
}
