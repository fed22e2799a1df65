#include "tests/kernels/rig.h"

#include "base/alloc.h"
#include "tests/testing.h"

rig *rig_create(sc_work *work, bool keep_all)
{
    sc_error err;
    rig *r = sc_alloc(1, sizeof *r);
    r->work = work;
    assert_ok(sc_engine_open("cpu", &(sc_device_request){0}, &r->engine, &err));
    const sc_program_options options = {.seed = 7, .keep_all = keep_all};
    assert_ok(sc_program_create(&r->engine, work, options, &r->program, &err));
    return r;
}

void rig_free(rig *r)
{
    sc_program_free(r->program);
    sc_work_free(r->work);
    sc_engine_close(&r->engine);
    free(r);
}

int64_t rig_count(const rig *r, int tensor)
{
    return r->work->tensors[tensor].rows * r->work->tensors[tensor].cols;
}

double *rig_read(rig *r, int tensor, bool gradient)
{
    sc_error err;
    double *values = sc_alloc(rig_count(r, tensor), sizeof *values);
    assert_ok(sc_program_read(r->program, tensor, gradient, values, &err));
    return values;
}

void rig_write(rig *r, int tensor, bool gradient, const double *values)
{
    sc_error err;
    assert_ok(sc_program_write(r->program, tensor, gradient, values, &err));
}

void rig_fill(rig *r, int tensor, bool gradient, double value)
{
    double *values = sc_alloc(rig_count(r, tensor), sizeof *values);
    for (int64_t i = 0; i < rig_count(r, tensor); i++)
        values[i] = value;
    rig_write(r, tensor, gradient, values);
    free(values);
}

void rig_run(rig *r, sc_pass pass)
{
    sc_error err;
    assert_ok(sc_program_launch(r->program, pass, &err));
}
