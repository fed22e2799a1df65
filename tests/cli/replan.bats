#!/usr/bin/env bats
# The files that replan.sbatch writes, with mocks for Slurm's commands.
load ../helpers

# replan PLAN-FLAG...: as job 7, on one node with two GPUs.
replan() {
    mkdir -p bin
    printf '#!/bin/sh\necho n1\n' >bin/scontrol
    printf '#!/bin/sh\necho 2\n' >bin/srun
    chmod +x bin/*
    PATH=$PWD/bin:$PATH SLURM_JOB_ID=7 SLURM_RESTART_COUNT=0 SLURM_JOB_NODELIST=n1 SLURM_JOB_NUM_NODES=1 \
        SLURM_CPUS_ON_NODE=2 bash "$ROOT/scripts/slurm/replan.sbatch" p.h5 --global-batch 8 "$@"
}

@test "a requeue's plan is as private as its profile, and costs no earlier plan" {
    install -m 600 "$ROOT/tests/frozen/profile-1.1-pytorch.h5" p.h5
    run -3 replan --memory 1MB
    [ ! -e stagecut-7 ]
    replan
    [ "$(stat -c %a stagecut-7/0/plan.json stagecut-7/0/launch.sh | xargs)" = "600 700" ]
    cp stagecut-7/0/plan.json first.json
    run -3 replan --memory 1MB
    cmp first.json stagecut-7/0/plan.json
    refused 2 "'a' is no host" replan --exclude a --exclude=b
    replan --top 1
    cmp first.json stagecut-7/0/plan.json.~1~
}
