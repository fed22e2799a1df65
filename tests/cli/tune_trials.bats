#!/usr/bin/env bats
# `tune` running a stand-in for the training command.
# shellcheck disable=SC2016,SC2154  # the stand-in's variables; bats sets stderr.
load tuning

@test "plans: placeholders, the metric, the history and resuming" {
    stagecut plan gpt2 --hardware a100-80gb --gpus 4 --global-batch 16 --top 3 --json >plans.json
    trainer 'echo "step: 900 ms/step"; echo "step: $((100 / $1 + $2)) ms/step"'
    local command=(--metric ms/step -- ./train '{tp}' '{pp}' '$(touch executed); {microbatch}')
    tune plans.json --task-limit 1 "${command[@]}" | holds "[.trials[].tp] == [$(jq '.plans[0].tp' plans.json)]"
    tune plans.json "${command[@]}" | holds '(.trials | length) == 3 and .best.metric == ([.trials[].metric] | min)
        and all(.trials[]; .status == "ok" and .metric == (100 / .tp | floor) + .pp)'
    [ "$(wc -l <calls)" -eq 3 ]
    [ "$(wc -l <plans_tuning/history.csv)" -eq 4 ]
    [ ! -e executed ]
    refused 2 "has no placeholder" tune plans.json -- ./train
    refused 2 "no shell is used" tune plans.json -o other -- './train {tp}'
}

@test "running out of memory prunes what is larger, and is told from other ends" {
    paddle
    trainer 'case $2 in 1) echo "ValueError: no data"; exit 3 ;; 2) echo "ips: 7" ;;
        *) echo "torch.OutOfMemoryError: CUDA out of memory"; exit 1 ;; esac'
    tune job.json --gpus 1 --order grid -- ./train | holds '.standings.pruned == 1 and .best.microbatch == 2
        and [.trials[] | [.microbatch, .status]] == [[1, "failed"], [2, "ok"], [4, "oom"]]'
    cut -d, -f1-12,14- job_history.csv | diff - <(
        echo job_id,mp_degree,sharding_degree,pp_degree,dp_degree,sharding_stage,micro_batch_size,vpp_degree,use_recompute,recompute_granularity,acc_steps,global_batch_size,ips,max_mem_usage,error_info
        echo 2,1,1,1,1,1,2,1,False,full,4,8,7,,
        echo 1,1,1,1,1,1,1,1,False,full,8,8,,,exit status 3: ValueError: no data
        echo "3,1,1,1,1,1,4,1,False,full,2,8,,OOM,['Out of memory']"
    )
    tune job.json --gpus 1 --retry -- ./train | holds '[.trials[].microbatch] == [2, 4, 1]'
}

@test "a log with no metric says what was looked for" {
    paddle
    run -1 --separate-stderr tune job.json --gpus 1 -- echo loss: 3
    [[ $stderr == *"looked for a number beside 'ips'"* ]]
    holds '.best == null and [.trials[].status] == ["failed", "failed", "failed"]' <<<"$output"
}

@test "a trial that stalled never wins, and one that was still stepping may" {
    paddle '.micro_batch_size = [1, 2, 4]'
    trainer 'case $2 in 1) echo "ips: 5" ;;
        2) echo "ips: 90"; echo "ips: 90"; while sleep 0.1; do echo "waiting for rank 1"; done ;;
        4) while sleep 0.1; do echo "ips: 7"; done ;; esac'
    tune job.json --gpus 1 --order grid --max-time-per-task 2s -- ./train >result.json
    holds '[.trials[] | [.status, .metric]] == [["ok", 5], ["timeout", null], ["timeout", 7]]
        and .best.microbatch == 4 and (.trials[1].error | test("stalled"))' result.json
    tune job.json --gpus 1 -- false | holds '.best.microbatch == 4'
}

@test "a log can show that a trial with status 0 ran out of memory, or crashed" {
    paddle '.micro_batch_size = 1'
    ends() { # STATUS LINE...
        rm -f job_history.csv
        printf '%s\n' "${@:2}" >lines
        run --separate-stderr tune job.json --gpus 1 -- sh -c 'cat lines'
        holds ".trials[0].status == \"$1\"" <<<"$output"
    }
    ends oom "ips: 9" "ips: 9" "CUDA out of memory. Tried to allocate 2.00 GiB"
    ends oom "torch.OutOfMemoryError: CUDA out of memory" "ips: 9" "ips: 9" # buffered steps
    ends ok "ips: 9" "out of memory, emptying the cache" "ips: 9"
    ends ok "catch_out_of_memory_error: True" "ips: 9"
    ends failed "ips: 9" "Traceback (most recent call last):" "RuntimeError: NCCL error"
    ends failed "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:" "ips: 9"
    ends ok "ips: 9" "Exception ignored in: <function>" "Traceback (most recent call last):"
}

@test "the metric is the number that its unit follows, and a rate is maximized" {
    paddle '.micro_batch_size = [1, 2] | del(.metric_cfg)'
    trainer 'echo "step 1 $((100 * $2)) ms/step $((32768 / $2)) tok/s 3 done"'
    tune job.json --gpus 1 -o time --metric ms/step -- ./train | holds '.best.metric == 100'
    trainer 'echo "step 1 $((100 * $2)) ms/step $((32768 / $2)) tok/s"'
    tune job.json --gpus 1 -o rate --metric tok/s -- ./train | holds '.best.metric == 32768'
    run -1 --separate-stderr tune job.json --gpus 1 --metric tok/s -- sh -c 'echo step 3 tok/s 900 done'
    [[ $stderr == *"a number on both sides"* ]]
    paddle '.metric_cfg.name = "ms/step"'
    refused 2 "would take the slowest" tune job.json --gpus 1 -- ./train
}

@test "all trials' times are in the unit of the first, also after resuming" {
    paddle '.micro_batch_size = [1, 2, 4] | del(.metric_cfg)'
    trainer 'case $2 in 1) echo "step_time: 900ms" ;; 2) echo "step_time: 1.2s" ;; 4) echo "step_time: 2s" ;; esac'
    tune job.json --gpus 1 --order grid --task-limit 2 --metric step_time -- ./train
    tune job.json --gpus 1 --order grid --metric step_time -- ./train |
        holds '[.trials[].metric] == [900, 1200, 2000] and .best.microbatch == 1'
}

@test "a worker that died after two steps is no result, though the status is 0" {
    paddle '.micro_batch_size = [1, 2, 4, 8]'
    trainer 'echo "ips: $2"; echo "ips: $2"; case $2 in
        2) echo "run.sh: line 4: 123 Killed       python train.py" ;;
        4) echo "terminate called after throwing an instance of c10::DistBackendError" ;;
        8) echo "srun: error: n1: task 0: Exited with exit code 1" ;; esac'
    tune job.json --gpus 1 --order grid -- ./train | holds '[.trials[].status] == ["ok", "failed", "failed", "failed"]'
}

@test "the entries of a stage are appended as they are" {
    paddle '.micro_batch_size = 1 | .run_best = true | .run_cmd += {
        search_stage: {a: ["--skip_eval"], b: ["-o", "a=1"], c: ["--a", "1", "--b", 2]},
        run_best_stage: {a: ["--resume"]}}'
    trainer 'echo ips: 1'
    tune job.json --gpus 1 -- ./train
    [ "$(cat calls)" = $'--mbs 1 --skip_eval -o a=1 --a 1 --b 2\n--mbs 1 --resume' ]
}

@test "a trial gets the environment and the signals that we got" {
    paddle '.model_cfg.num_layers = 1 | .micro_batch_size = 1'
    echo cutpoint,microbatch,forward_s,backward_s,parameters,saved_bytes,output_bytes >layers.csv
    printf '%s,1,1,2,10,10,10\n' 0 1 2 >>layers.csv
    stagecut import layers.csv --model mine -o mine.h5
    trainer 'echo "${HDF5_USE_FILE_LOCKING-unset} $(trap -p XFSZ)" >>seen; echo ips: 1'
    tune job.json --gpus 1 --profile mine.h5 --memory 1GB -o a -- ./train
    HDF5_USE_FILE_LOCKING=TRUE tune job.json --gpus 1 --profile mine.h5 --memory 1GB -o b -- ./train
    [ "$(xargs <seen)" = "unset TRUE" ]
}

@test "run_cmd's three forms, its stages, and the best run" {
    paddle '.micro_batch_size = 2 | .sharding_degree = 2 | .sharding_stage = 2 | .run_best = true | .run_cmd = {
        micro_batch_size: ["-o", "Global.mbs"], use_recompute: ["--recompute", "on="],
        sharding_stage: ["a.json", "sharding", "stage"], gradient_accumulation_steps: ["b.yaml", "opt.steps"],
        search_stage: {short: ["a.json", "short", 1]}, run_best_stage: {short: ["a.json", "short", 0]}}'
    echo '{ "lr":  3e-05 }' | tee a.before >a.json
    printf '# mine\nopt: {lr: 1.0e-5, name: "no", "on": 010, "010": 1:30, 7: .inf, off: }\n' | tee b.before >b.yaml
    trainer 'jq -c . a.json >>seen.json; cp b.yaml seen.yaml; echo "3.5 ips"'
    tune job.json --gpus 2 -- ./train | holds '.best.metric == 3.5'
    [ "$(sort -u calls)" = "-o Global.mbs=2 --recompute on=False" ]
    jq -s . seen.json | holds '. == [{lr: 3e-5, sharding: "stage2", short: (1, 0)}]'
    [ "$(cat seen.yaml)" = $'opt:\n  lr: 1.0e-5\n  name: "no"\n  "on": 010\n  "010": 1:30\n  7: .inf\n  off:\n  steps: 2' ]
    cmp a.json a.before
    cmp b.yaml b.before
}

@test "Paddle's buffer prefers the best trial that leaves room" {
    paddle '.max_mem_usage = 40000 | .buffer = 10000 | .micro_batch_size = [1, 2]'
    trainer 'echo "ips: $2, max reserved: $((22000 + 5000 * $2))"'
    tune job.json --gpus 1 --order grid -- ./train | holds '(.trials | length) == 2 and .best.microbatch == 1'
}

@test "FlagScale's trials get a config of their own" {
    flagscale 'control: {train_iters: 3, run_best: false}'
    trainer 'folder=${1#--config-path=}; mkdir -p "$folder/logs"
        size=$(sed -n "s/ *micro_batch_size: //p" "$folder/config.yaml")
        for ms in 5000 $((80 / size)) $((120 / size)); do
            echo " elapsed time per iteration (ms): $ms.0 | max reserved: 3000.0"
        done >"$folder/logs/host_0.output"'
    tune job.yaml -- ./train | holds '.best | .microbatch == 4 and .metric == 25'
    local config=out/auto_tuner/task_1/config.yaml
    grep -q '^    train_iters: 3$' $config
    grep -qF '"${data_path:??}"' $config
    run ! grep -E '^ {4,6}(train_samples|load|recompute_granularity):' $config
    [[ $(head -2 out/auto_tuner/history.csv) == idx,data_parallel_size,*,performance,max_mem,error$'\n'*,25,3000, ]]
    tune job.yaml -- false | holds '[.trials[].status] == ["ok", "ok", "ok"]'
    [ ! -e executed ]
}

@test "FlagScale's real run goes on in the background" {
    flagscale
    trainer 'if grep -q "^action: .run" "${1#--config-path=}/config.yaml"; then
            nohup bash -c "for _ in {1..600}; do [ -e go ] && break; sleep 0.05; done; echo finished >job.txt" &
        else echo "elapsed time per iteration (ms): 1000.0"; fi'
    tune job.yaml --task-limit 1 -- ./train 3>&-
    touch go
    wait_for job.txt
}

@test "no copy is more open than the most private file that it is made from" {
    umask 022
    flagscale 'control: {run_best: false}'
    chmod 600 train_conf/small.yaml
    tune job.yaml --task-limit 1 -- sh -c 'echo "elapsed time per iteration (ms): 1"'
    tune job.yaml --dry-run -o out/auto_tuner
    [ "$(find out/auto_tuner -type f | wc -l)" -eq 6 ]
    [ -z "$(find out/auto_tuner -mindepth 1 -perm /077)" ]
}

@test "the search learns what the model lacks, and ends early" {
    paddle '.mp_degree = "auto" | .pp_degree = "auto" | .use_recompute = "auto"
        | .model_cfg += {hidden_size: 2048, seq_length: 2048} | .metric_cfg = {name: "took"} | .run_cmd = {}'
    # Steps take as long as predicted, but twice that on the mesh that is predicted best.
    tune job.json --gpus 4 --dry-run >order.json
    jq -r '.trials[0] as $top | .trials[] | "\(.tp) \(.pp) \(.microbatch) \(.recompute) took \(
        .step_s * if [.tp, .pp] == [$top.tp, $top.pp] then 2 else 1 end)"' order.json >steps
    tune job.json --gpus 4 -- grep '^{tp} {pp} {microbatch} {recompute} ' steps |
        holds '(.best.metric | near('"$(sort -g -k6 steps | awk 'NR == 1 { print $6 }')"'; 0.01))
            and (.trials | length) < .candidates / 2 and (.ended | test("likely to win"))'
}

@test "a layout just over the memory is tried after one that worked, unless the user set the limit" {
    paddle '.micro_batch_size = [1, 8]'
    local bytes
    bytes=$(tune job.json --gpus 1 --dry-run | jq '[.trials[].peak_bytes] | max - 1000')
    jq ".memory = $bytes" "$ROOT/profiles/hardware/a100-80gb.json" >small.json
    tune job.json --gpus 1 --hardware small.json -o a -- echo ips: 1 | holds '[.trials[].microbatch] == [1, 8]'
    tune job.json --gpus 1 --memory "$bytes" -o b -- echo ips: 1 | holds '[.trials[].microbatch] == [1]'
}

@test "--log takes only what this trial wrote" {
    paddle
    trainer 'case $2 in 1) echo "ips: 5" >shared.log ;; 2) echo "out of steps" >>shared.log ;;
        8) echo "ips: 9" >shared.log ;; esac'
    tune job.json --gpus 1 --order grid --log shared.log -- ./train | holds '[.trials[].metric] == [5, null, null, 9]'
}

# priced_steps: a job of some 100 layouts, and in `steps` a time for each: the predicted one.
priced_steps() {
    paddle '.mp_degree = "auto" | .pp_degree = "auto" | .use_recompute = "auto"
        | .model_cfg.global_batch_size = 64 | .metric_cfg = {name: "took"} | .run_cmd = {}'
    tune job.json --gpus 4 --dry-run |
        jq -r '.trials[] | "\(.tp) \(.pp) \(.microbatch) \(.recompute) took \(.step_s)"' >steps
}

@test "failures that give no reason turn the search from the setting that they share" {
    priced_steps
    awk '$3 < 4' steps >works
    # More layouts than the search may try are predicted to beat all that work.
    [ "$(awk '$3 < 4 { print NR; exit }' steps)" -gt 15 ]
    tune job.json --gpus 4 -- grep '^{tp} {pp} {microbatch} {recompute} ' works |
        holds '.best.metric == '"$(awk 'NR == 1 { print $6 }' works)"' and (.ended | test("likely to win"))
            and ([.trials[] | select(.status == "failed")] | length) < 10'
}

@test "one accident does not rule out the layouts like it" {
    priced_steps
    tail -n +2 steps >works
    tune job.json --gpus 4 -- grep '^{tp} {pp} {microbatch} {recompute} ' works |
        holds '.trials[0].status == "failed" and .best.metric == '"$(awk 'NR == 1 { print $6 }' works)"
}

@test "a layout that fits only with 16-bit gradients is tried, unless the user set the limit" {
    # 13.0 B parameters, with the optimizer over 8 GPUs: 5.5 bytes each are 66.7 GiB, 7.5 are 90.9.
    paddle '.model_cfg = {global_batch_size: 8, num_layers: 40, hidden_size: 5120, seq_length: 256,
                          num_attention_heads: 40, vocab_size: 32000}
        | .dp_degree = 1 | .sharding_degree = "auto" | .mp_degree = [1, 2] | .micro_batch_size = 1'
    tune job.json --gpus 8 -o a -- echo ips: 1 | holds '[.trials[].tp] == [2, 1]'
    tune job.json --gpus 8 -o b --memory 80GiB -- echo ips: 1 | holds '[.trials[].tp] == [2]'
}
