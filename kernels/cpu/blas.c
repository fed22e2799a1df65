#include "kernels/cpu/blas.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* OpenBLAS's name for the widest kernel that this processor can run; NULL if that is SSE's. */
static const char *widest_kernel(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw"))
        return "SkylakeX";
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return "Haswell";
#endif
    return NULL;
}

/* OpenBLAS knows processors by model number, and gives one that is newer than itself the SSE3
 * kernel "Prescott", which is several times slower than any that a framework would use. */
static void replace_fallback_kernel(void *library, const char *chosen)
{
    void (*forget)(void) = dlsym(library, "gotoblas_dynamic_quit");
    void (*choose)(void) = dlsym(library, "gotoblas_dynamic_init");
    const char *widest = widest_kernel();
    if (getenv("OPENBLAS_CORETYPE") || strcmp(chosen, "Prescott") != 0 || !widest || !forget ||
        !choose)
        return;
    setenv("OPENBLAS_CORETYPE", widest, 1);
    forget();
    choose();
    unsetenv("OPENBLAS_CORETYPE");
}

static void set_up_openblas(void *library, sc_device_info *info)
{
    void (*set_threads)(int) = dlsym(library, "openblas_set_num_threads");
    const char *(*config)(void) = dlsym(library, "openblas_get_config");
    const char *(*kernel)(void) = dlsym(library, "openblas_get_corename");
    if (!set_threads || !config || !kernel)
        return;
    set_threads(info->threads);
    replace_fallback_kernel(library, kernel());
    char name[32], version[32];
    if (sscanf(config(), "%31s %31s", name, version) == 2)
        snprintf(info->library, sizeof info->library, "%s %s", name, version);
    snprintf(info->kernel, sizeof info->kernel, "%s", kernel());
}

static void set_up_mkl(void *library, sc_device_info *info)
{
    void (*set_threads)(int) = dlsym(library, "MKL_Set_Num_Threads");
    void (*describe)(char *, int) = dlsym(library, "MKL_Get_Version_String");
    if (!set_threads || !describe)
        return;
    set_threads(info->threads);
    char text[256] = "", version[32];
    describe(text, (int)sizeof text - 1);
    if (strstr(text, "Version") &&
        sscanf(strstr(text, "Version"), "Version %31[0-9.]", version) == 1)
        snprintf(info->library, sizeof info->library, "MKL %s", version);
}

void sc_blas_set_up(sc_device_info *info)
{
    Dl_info found = {0};
    void *sgemm = dlsym(RTLD_DEFAULT, "cblas_sgemm");
    /* Only that library is asked: a preloaded one leaves the linked one in memory, unused. */
    void *library =
        sgemm && dladdr(sgemm, &found) ? dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
#ifdef SC_HAVE_BLAS
    snprintf(info->library, sizeof info->library, "%s",
             library ? basename(found.dli_fname) : "a static CBLAS");
#else
    snprintf(info->library, sizeof info->library, "plain loops");
#endif
    if (library) {
        set_up_openblas(library, info);
        set_up_mkl(library, info);
        dlclose(library);
    }
    snprintf(info->libraries, sizeof info->libraries, "%s", info->library);
}
