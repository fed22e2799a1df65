#!/usr/bin/env bash
# Adds to a profile what it lacks: other sizes, cutpoints, models, nodes or GPUs.
# usage: sbatch [SLURM-FLAG...] add.sbatch PROFILE MODEL [PROFILE-FLAG...]
# One node is enough for more layers; give --nodes for more links. profile.sbatch explains the rest.
#SBATCH --job-name=stagecut-add
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=8
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=15
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail
[ $# -ge 2 ] || { echo "usage: sbatch add.sbatch PROFILE MODEL [PROFILE-FLAG...]" >&2 && exit 2; }

# A mistyped path would otherwise spend the allocation on measuring everything again.
stagecut show "$1" >/dev/null

if [[ -z ${SLURM_GPUS_PER_NODE:-} && " $* " != *" --device"[=\ ]"cpu "* ]] &&
    ! srun printenv SLURM_GPUS_ON_NODE &>/dev/null; then
    export SLURM_GPUS_PER_NODE=${SLURM_GPUS_ON_NODE:?ask sbatch for GPUs, or give --device cpu}
fi

case $(stagecut --version) in
*"Open MPI"*) mpi=pmix ;;
*CRAY*) mpi= && export MPICH_GPU_SUPPORT_ENABLED=0 ;;
*) mpi=pmi2 ;;
esac
mpi=${SLURM_MPI_TYPE:-$mpi}

launch=(srun ${mpi:+"--mpi=$mpi"} --kill-on-bad-exit --gpu-bind=none --cpu-bind=none)
[ "${LAUNCHER:-srun}" = srun ] || launch=("$LAUNCHER" --bind-to none)
exec "${launch[@]}" stagecut profile "${@:2}" --output "$1" --add-to-existing
