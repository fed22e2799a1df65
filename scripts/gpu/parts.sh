# shellcheck shell=bash
# The parts of the check of a GPU. check.sh runs each function, and has `step`.
# shellcheck disable=SC2034,SC2154  # The two files share their variables.

BACKEND_PARTS=(bf16 fp16 fp32 fp8 kernels products fp8-speed block)
JOB_PARTS=(profile-1b profile-8b train)
TRAINED_MODEL=llama-3.2-1b
PROFILE_TARGET_SECONDS=${GPU_CHECK_PROFILE_SECONDS:-180}
device= # where PyTorch runs, once a part has asked

function_for() {
    case $1 in
    block) echo compare_block ;;
    profile-1b) echo profile_small_model ;;
    profile-8b) echo profile_by_default ;;
    train) echo compare_training ;;
    *) echo ask_program ;;
    esac
}

listed() {
    local text
    printf -v text '%s, ' "$@"
    echo "${text%, }"
}

# As the first step, so that a machine without a GPU is told so before a build or a long load.
check_driver() {
    local folder
    {
        uname -a
        timeout 10 nvidia-smi --query || true
    } >>"$log" 2>&1
    python_path=${LD_LIBRARY_PATH:-} # PyTorch finds all but the driver for itself.
    for folder in "${folders[@]}"; do
        [ -e "$folder/libcuda.so.1" ] || continue
        finding=$folder/libcuda.so.1 python_path+=${python_path:+:}$folder
        return
    done
    finding=$(PATH=$PATH:/sbin:/usr/sbin ldconfig -p | sed -n 's/^\slibcuda\.so\.1 .*=> //p' | head -n 1)
    [ -z "$finding" ] || return 0
    finding="this machine has no GPU, or no NVIDIA driver (libcuda.so.1); run the check on a GPU node"
    return 1
}

check_libraries() {
    local missing=() name searched
    step 30 env "LD_LIBRARY_PATH=$library_path" ldd "$plugin" || return
    for name in cuDNN NCCL cudart cublasLt; do
        if grep -qi "lib$name\.so.* => not found" <<<"$answer"; then
            missing+=("$name")
            details="  Searched $(listed "${folders[@]}") and the system's folders."
        elif ! grep -qi "lib$name\.so" <<<"$answer"; then
            missing+=("$name")
            searched=$(sed -n "s/^${name^^}_SEARCHED:INTERNAL=//p" "${plugin%/*}/CMakeCache.txt" 2>/dev/null)
            details+="${details:+$'\n'}  The plug-in was built without $name${searched:+, which is not in $searched}."
        fi
    done
    if [ ${#missing[@]} -gt 0 ]; then
        finding="no $(listed "${missing[@]}"); set PYTHON to one with PyTorch's wheels, or CUDNN_ROOT and NCCL_ROOT"
        return 1
    fi
    finding=$(sed -nE 's/^\s*lib(cudnn|nccl|cudart|cublasLt)\..* => (.*)\/[^/]* \(0x.*/\2/p' <<<"$answer" |
        sort -u | paste -sd ' ')
}

# ask SECONDS PART [CASE...]: takes verdict and finding from stagecut-gpu-check.
ask() {
    local status=0 row
    step "$1" env "LD_LIBRARY_PATH=$library_path" "$programs/stagecut-gpu-check" "$2" "$plugin" "${@:3}" ||
        status=$?
    row=${answer##*$'\n'} # A failure in closing comes last.
    [[ $status -eq 0 || $row == FAIL$'\t'* ]] || return 1
    IFS=$'\t' read -r verdict finding <<<"$row"
}

# The first to load NVIDIA's libraries, which are 900 MB and may lie on a slow disk.
check_gpu() {
    ask 240 gpu || return
    [ "$verdict" != mock ] || on_mocks=yes
}

ask_program() { ask 120 "$part" "${cases[@]}"; }

# has_pytorch [PACKAGE...]: else the part is skipped. Sets `device`.
has_pytorch() {
    local package
    for package in torch "$@"; do
        has_package "$package" && continue
        verdict=skip finding="$python has no $package; set PYTHON to an interpreter that has"
        return 1
    done
    [ -z "$device" ] || return 0
    device=cuda
    if [ -n "$on_mocks" ] && ! in_python 120 -c 'import torch; exit(not torch.cuda.is_available())'; then
        device=cpu python_path=
    fi
}

# in_python SECONDS ARGUMENT...
in_python() { step "$1" env "LD_LIBRARY_PATH=$python_path" PYTHONUNBUFFERED=1 "$python" "${@:2}"; }

compare_block() {
    local ours theirs attention
    ask 90 block && [ "$verdict" = pass ] || return
    ours=$finding
    has_pytorch || return 0
    if [ "$device" = cpu ]; then
        in_python 180 "$scripts/gpu/block.py" --device cpu --tokens 4 || return
        finding="PyTorch cannot run on mocks: its block ran on the CPU, and nothing was compared"
        return
    fi
    in_python 180 "$scripts/gpu/block.py" || return
    read -r theirs attention <<<"${answer##*$'\n'}"
    IFS=$'\t' read -r verdict finding < <(LC_ALL=C awk -v ours="$ours" -v theirs="$theirs" \
        -v attention="$attention" 'BEGIN {
            off = 100 * (ours / theirs - 1)
            printf "%s\t%.2f ms is %+.1f%% from PyTorch with %s attention; the limit is 5%%\n",
                (off >= -5 && off <= 5 ? "pass" : "MISS"), 1000 * ours, off, attention
        }')
}

# profile_and_plan SECONDS MODEL GPUS GLOBAL-BATCH [FLAG...]: sets took_s, the profile's time.
profile_and_plan() {
    local started=$SECONDS profile=$out/$2.h5 flags=(--gpus "$3" --global-batch "$4")
    step "$1" env "LD_LIBRARY_PATH=$library_path" "$stagecut" profile "$2" --device "$plugin" \
        -o "$profile" --remeasure "${@:5}" || return
    took_s=$((SECONDS - started))
    step 20 "$stagecut" show "$profile" && step 20 "$stagecut" plan "$profile" "${flags[@]}" &&
        step 20 "$stagecut" plan "$profile" "${flags[@]}" --json || return
    echo "$answer" >"$out/$2.plan.json"
    finding="$2 was profiled in $took_s s, and planned for --gpus $3"
}

profile_small_model() { profile_and_plan 150 "$TRAINED_MODEL" 1 8 --for pytorch; }

profile_by_default() {
    profile_and_plan 220 llama-3-8b 8 64 || return
    finding+="; the target is $PROFILE_TARGET_SECONDS s"
    [ "$took_s" -le "$PROFILE_TARGET_SECONDS" ] || verdict=MISS
}

compare_training() {
    local profile=$out/$TRAINED_MODEL.h5 results=$logs/train/comparison.json layouts=() size failure=
    has_pytorch transformers || return 0
    if [ "$device" = cpu ]; then
        profile=$logs/tiny-llama.h5
        step 60 "$stagecut" profile "$scripts/gpu/tiny-llama.json" --device cpu --for pytorch \
            --only compute -o "$profile" || return
    fi
    for size in 1 2 4; do
        layouts+=(--layout "--gpus 1 --microbatch $size")
    done
    in_python 400 "$scripts/compare_training.py" "$profile" --stagecut "$stagecut" --global-batch 8 \
        "${layouts[@]}" --device "$device" --steps 5 -o "$logs/train" || failure=$finding
    # Also after a failure, since the layouts that were trained still count.
    cp "$results" "$out/" 2>>"$log" || return
    deadline=$((SECONDS + 5))
    in_python 5 "$scripts/gpu/judge_training.py" "$results" --device "$device" || return
    IFS=$'\t' read -r verdict finding <<<"$answer"
    details=${answer#*$'\n'}
    [ -z "$failure" ] || verdict=FAIL finding+="; the comparison ${failure%%:*}"
}
