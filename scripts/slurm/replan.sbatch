#!/usr/bin/env bash
# Plans for whatever Slurm grants, each time the job starts or is requeued, and launches the plan.
# usage: sbatch [SLURM-FLAG...] replan.sbatch PROFILE PLAN-FLAG... [-- TRAINING-FLAG...]
# The plan needs --global-batch, and --for unless the profile was measured for a framework.
# Each start keeps its plan and settings in stagecut-JOB/START. The training script must resume
# from a checkpoint that it can load under another layout.
#SBATCH --job-name=stagecut-train
# With --ntasks-per-node beside it, Slurm 22.05 grants only the fewest nodes of a range.
#SBATCH --nodes=1-8
# All the GPUs, CPUs and memory of the nodes, unless you ask sbatch for less.
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
[ $# -ge 2 ] || { echo "usage: sbatch replan.sbatch PROFILE PLAN-FLAG... [-- FLAG...]" >&2 && exit 2; }

# These three flags of plan are also set below, and it takes each only once.
profile=$1 flags=() gpus="" per_node="" exclude=""
shift
while [ $# -gt 0 ] && [ "$1" != -- ]; do
    case $1 in
    --gpus=* | --gpus-per-node=* | --exclude=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
    esac
    case $1 in
    --gpus) gpus=${2:?--gpus needs a number} && shift ;;
    --gpus-per-node) per_node=${2:?--gpus-per-node needs a number} && shift ;;
    --exclude) exclude+=${exclude:+,}${2:?--exclude needs hosts} && shift ;;
    *) flags+=("$1") ;;
    esac
    shift
done
[ $# -eq 0 ] || shift

# Slow hosts are priced in only if the job has them. health exits with 4 when it finds some.
granted=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
absent=$(stagecut health "$profile" 2>&1 |
    sed -n 's/.* --exclude=//p; s/.* found a fault on \([^.,]*\).*/\1/p' | tr , '\n' |
    grep -vxF "$(cut -d. -f1 <<<"$granted")" | paste -sd,) || true
exclude+=${exclude:+${absent:+,}}$absent

# The job holds all of a node's GPUs, but srun gets those that sbatch was asked for. If it was asked
# for none, srun must ask.
visible=$(srun --ntasks-per-node=1 printenv SLURM_GPUS_ON_NODE 2>/dev/null | sort -n | head -n 1) ||
    export SLURM_GPUS_PER_NODE=${SLURM_GPUS_ON_NODE:?ask sbatch for GPUs, with --gpus-per-node}
per_node=${per_node:-${visible:-$SLURM_GPUS_PER_NODE}}

folder=stagecut-$SLURM_JOB_ID/${SLURM_RESTART_COUNT:-0}
plan=$(stagecut plan "$profile" --gpus "${gpus:-$((SLURM_JOB_NUM_NODES * per_node))}" \
    --gpus-per-node "$per_node" ${exclude:+--exclude "$exclude"} "${flags[@]}" --json)

# The plan is saved whole, and is private unless everyone may read the profile. Slurm uses a job's
# number again, so an earlier plan is kept.
(
    [[ $(stat -L -c %A "$profile") == ???????r* ]] || umask 077
    mkdir -p "$folder"
    draft=$folder/.plan.$$
    trap 'rm -f "$draft"' EXIT
    echo "$plan" >"$draft"
    mv --backup=numbered "$draft" "$folder/plan.json"
)

# The best plan may leave nodes idle, if the batch does not divide among them all.
nodes=$(stagecut export "$folder/plan.json" -o "$folder" --json |
    sed -n 's/^  "nodes": \([0-9]*\).*/\1/p')
echo "Starting $folder/launch.sh on $nodes of $SLURM_JOB_NUM_NODES nodes."
export MASTER_ADDR=${granted%%$'\n'*}
exec srun --nodes="$nodes" --ntasks="$nodes" --nodelist="$(head -n "$nodes" <<<"$granted" | paste -sd,)" \
    --cpus-per-task="$SLURM_CPUS_ON_NODE" --kill-on-bad-exit bash "$folder/launch.sh" "$@"
