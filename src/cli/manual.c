#include "cli/manual.h"

#include "framework/settings.h"
#include "io/embedded.h"
#include "model/job.h"
#include "schedule/schedule.h"

static void print_roff(const char *before, const char *text, const char *after)
{
    printf("%s\\&", before);
    for (; *text; text++)
        printf(*text == '-'    ? "\\-"
               : *text == '\\' ? "\\e"
               : *text == '\'' ? "\\(aq"
                               : "%c",
               *text);
    fputs(after, stdout);
}

static void print_man_flag(const sc_flag *flag)
{
    printf(".TP\n");
    if (flag->letter)
        printf("\\fB\\-%c\\fR, ", flag->letter);
    print_roff("\\fB\\-\\-", flag->name, "\\fR");
    print_roff(" \\fI", flag->value ? flag->value : "", "\\fR\n");
    print_roff("", flag->help, "\n");
}

void sc_print_man_page(const sc_command *const *commands, int count)
{
    puts(".TH STAGECUT 1 \"\" \"stagecut " SC_VERSION "\"\n"
         ".SH NAME\nstagecut \\- profile a cluster, and plan how to train a large model on it\n"
         ".SH SYNOPSIS\n.B stagecut\n.I COMMAND\n[flags]\n"
         ".SH DESCRIPTION\nResults go to standard output, and all else to standard error.\n"
         "Quantities take units, as in 80GiB, 400Gb/s or 10m. Defaults stand in brackets.\n"
         ".SH COMMANDS");
    for (int i = 0; i < count; i++) {
        print_roff(".SS stagecut ", commands[i]->name, "");
        print_roff(" ", commands[i]->operand, "\n");
        print_roff("", commands[i]->summary, "\n");
        print_roff(".PP\n.RS\n", commands[i]->example, "\n.RE\n");
        sc_command_visit_flags(commands[i], print_man_flag);
    }
    puts(".SH EXIT STATUS\n0 done; 1 failed while running; 2 bad usage or input; 3 no plan fits;\n"
         "4 health found a fault; 75 stopped early, with the results so far saved.");
}

static void print_flag_name(const sc_flag *flag)
{
    printf(" --%s", flag->name);
}

static void print_choices(const char *flag, const char *const *names)
{
    printf("    --%s) words='", flag);
    for (; *names; names++)
        printf(" %s", *names);
    printf("' ;;\n");
}

static void print_built_ins(const char *pattern, const sc_embedded *files)
{
    printf("    %s) words='", pattern);
    for (; files->name; files++)
        printf(" %s", files->name);
    printf("' ;;\n");
}

void sc_print_completion(const sc_command *const *commands, int count)
{
    printf("_stagecut() {\n  local words word=${COMP_WORDS[COMP_CWORD]}\n"
           "  if [ \"$COMP_CWORD\" -eq 1 ]; then\n    words='");
    for (int i = 0; i < count; i++)
        printf(" %s", commands[i]->name);
    printf("'\n  elif [[ $word == -* ]]; then\n    case ${COMP_WORDS[1]} in\n");
    for (int i = 0; i < count; i++) {
        printf("    %s) words='", commands[i]->name);
        sc_command_visit_flags(commands[i], print_flag_name);
        printf("' ;;\n");
    }
    printf("    esac\n  else\n    case ${COMP_WORDS[COMP_CWORD - 1]} in\n");
    for (const sc_setting *s = sc_settings; s < sc_settings + SC_N_SETTINGS; s++)
        if (sc_setting_choices(s).names[0])
            print_choices(s->flag, sc_setting_choices(s).names);
    print_choices("schedule", sc_schedule_names);
    print_built_ins("--hardware", sc_embedded_hardware);
    print_built_ins("profile | plan | explain | show | --model", sc_embedded_models);
    printf("    esac\n  fi\n  mapfile -t COMPREPLY < <(compgen -W \"${words:-}\" -- \"$word\")\n}\n"
           "complete -o default -F _stagecut stagecut\n");
}
