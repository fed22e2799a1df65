#!/usr/bin/env bash
# Profiles a model on the job's GPUs. Submit it again to finish a job that was stopped.
# usage: sbatch [SLURM-FLAG...] profile.sbatch MODEL [PROFILE-FLAG...]
# stagecut must be on PATH. Set LAUNCHER=mpirun where 'srun --mpi=list' has no pmix.
#SBATCH --job-name=stagecut-profile
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --time=30
#SBATCH --requeue
#SBATCH --open-mode=append
# Two minutes before the time limit, the launcher gets a signal and passes it to every rank.
#SBATCH --signal=B:USR1@120
set -euo pipefail
[ $# -ge 1 ] || { echo "usage: sbatch profile.sbatch MODEL [PROFILE-FLAG...]" >&2 && exit 2; }

# Ranks must see their neighbours' GPUs, or NCCL cannot use the links between them.
launch=(srun --mpi=pmix --kill-on-bad-exit --gpu-bind=none)
[ "${LAUNCHER:-srun}" = srun ] || launch=("$LAUNCHER" --bind-to none)
[[ " $* " == *" --remeasure "* ]] || set -- "$@" --add-to-existing
exec "${launch[@]}" stagecut profile "$@"
