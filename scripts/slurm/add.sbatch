#!/usr/bin/env bash
# Adds to a profile what it lacks: other sizes, cutpoints, models, nodes or GPUs.
# usage: sbatch [SLURM-FLAG...] add.sbatch PROFILE MODEL [PROFILE-FLAG...]
# One node is enough for more layers; give --nodes for more links. See also profile.sbatch.
#SBATCH --job-name=stagecut-add
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --time=15
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail
[ $# -ge 2 ] || { echo "usage: sbatch add.sbatch PROFILE MODEL [PROFILE-FLAG...]" >&2 && exit 2; }

# A mistyped path would otherwise spend the allocation on measuring everything again.
stagecut show "$1" >/dev/null

launch=(srun --mpi=pmix --kill-on-bad-exit --gpu-bind=none)
[ "${LAUNCHER:-srun}" = srun ] || launch=("$LAUNCHER" --bind-to none)
exec "${launch[@]}" stagecut profile "${@:2}" --output "$1" --add-to-existing
