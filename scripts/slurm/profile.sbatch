#!/usr/bin/env bash
# Profiles a model on the job's GPUs. Submit it again to finish a job that was stopped.
# usage: sbatch [SLURM-FLAG...] profile.sbatch MODEL [PROFILE-FLAG...]
# stagecut must be on PATH. Set LAUNCHER=mpirun where 'srun --mpi=list' lacks your MPI's plug-in.
#SBATCH --job-name=stagecut-profile
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
# All the GPUs, CPUs and memory of the nodes, since other jobs there would disturb the timings. A
# rank needs cores for NCCL's threads, and pins 1 GiB. To share nodes of 8 GPUs all the same, give
# sbatch --oversubscribe --gpus-per-node=8 --cpus-per-task=4 --mem=64G.
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=30
#SBATCH --requeue
#SBATCH --open-mode=append
# Two minutes before the time limit, the launcher gets a signal and passes it to every rank.
#SBATCH --signal=B:USR1@120
set -euo pipefail
[ $# -ge 1 ] || { echo "usage: sbatch profile.sbatch MODEL [PROFILE-FLAG...]" >&2 && exit 2; }

# A directive for GPUs would clash with your --gres or --gpus. Without one, srun must ask for them.
if [[ -z ${SLURM_GPUS_PER_NODE:-} && " $* " != *" --device"[=\ ]"cpu "* ]] &&
    ! srun printenv SLURM_GPUS_ON_NODE &>/dev/null; then
    export SLURM_GPUS_PER_NODE=${SLURM_GPUS_ON_NODE:?ask sbatch for GPUs, or give --device cpu}
fi

case $(stagecut --version) in
*"Open MPI"*) mpi=pmix ;;
*CRAY*) mpi= && export MPICH_GPU_SUPPORT_ENABLED=0 ;; # Slurm's default; NCCL moves the GPUs' data.
*) mpi=pmi2 ;;
esac
mpi=${SLURM_MPI_TYPE:-$mpi}

# Ranks must see their neighbours' GPUs, or NCCL cannot use the links between them.
launch=(srun ${mpi:+"--mpi=$mpi"} --kill-on-bad-exit --gpu-bind=none --cpu-bind=none)
[ "${LAUNCHER:-srun}" = srun ] || launch=("$LAUNCHER" --bind-to none)
[[ " $* " == *" --remeasure "* ]] || set -- "$@" --add-to-existing
exec "${launch[@]}" stagecut profile "$@"
