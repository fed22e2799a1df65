#!/usr/bin/env bats
# What a history resumes, and what it never loses.
# shellcheck disable=SC2016,SC2154  # the stand-in's variables; bats sets stderr.
load tuning

plans() { stagecut plan "${MODEL:-gpt2}" --hardware "${GPU:-a100-80gb}" --gpus 1 --global-batch 1 --top 1 --json "$@" >plans.json; }

@test "a history resumes whatever its metric's pattern has in it" {
    paddle '.micro_batch_size = 1 | .metric_cfg.name = "\"Rate\", is "'
    tune job.json --gpus 1 -- echo '"Rate", is 1234.125' >/dev/null
    tune job.json --gpus 1 -- false | holds '[.trials[].metric] == [1234.125]'
}

@test "names stay text in the history, which still resumes" {
    plans
    mv plans.json plain.json
    for name in '=1+1' '\t=1+1' '\u00a0 =1+1' '\r=1+1\r\nb;=2'; do
        rm -rf plans_tuning
        jq ".plans[0].model.name = \"$name\"" plain.json >plans.json
        tune plans.json --metric took -- echo took 3 >/dev/null
        [ "$(wc -l <plans_tuning/history.csv)" -eq 2 ]
        grep -E ",\"?'=1\+1" plans_tuning/history.csv
        tune plans.json --metric took -- false | holds '[.trials[].metric] == [3]'
    done
    paddle '.micro_batch_size = 1 | .metric_cfg.name = "=1+1"'
    tune job.json --gpus 1 -- echo =11: 4 >/dev/null
    grep -F ",'=1+1," job_history.csv
    tune job.json --gpus 1 -- false | holds '[.trials[].metric] == [4]'
    sed -i "s/'=/=/" job_history.csv # as Paddle writes it
    tune job.json --gpus 1 -- false | holds '[.trials[].metric] == [4]'
}

@test "a history resumes only for the same metric, model, precision and cluster" {
    again() { refused 2 "$1" tune plans.json --metric "${2:-ms/step}" -- echo 100 ms/step, tok/s: 9; }
    plans
    tune plans.json --metric ms/step -- echo 100 ms/step
    cp plans_tuning/history.csv before
    again "metric 'ms/step', not 'tok/s:'" tok/s:
    plans --precision fp16 && again "precision 'bf16', not 'fp16'"
    GPU=h100-sxm plans && again "hardware 'a100-80gb', not 'h100-sxm'"
    plans --gpus-per-node 4 && again gpus_per_node
    echo '{"model_type": "gpt2", "n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 1024, "vocab_size": 256}' >gpt2.json
    MODEL=gpt2.json plans && again "another model"
    cmp before plans_tuning/history.csv

    paddle '.micro_batch_size = 1'
    tune job.json --gpus 1 -- echo ips: 1
    refused 2 "gpus" tune job.json --gpus 2 -- false
    tune job.json --gpus 1 --memory 40GB --task-limit 7 -- false | holds '.best.metric == 1'
    paddle '.micro_batch_size = 1 | .model_cfg.hidden_size = 1024'
    refused 2 "another model" tune job.json --gpus 1 -- false
}

@test "a wrong --metric can be corrected while no trial has given one" {
    plans
    run -1 tune plans.json --metric sec/step -- echo 100 ms/step
    tune plans.json --metric ms/step --retry -- echo 100 ms/step | holds '.best.metric == 100'
}

@test "Paddle's history is named up to the first dot, and one of release 0.1 resumes under its name" {
    paddle '.micro_batch_size = [1, 2]'
    mv job.json llama2.7b.json
    tune llama2.7b.json --gpus 1 --task-limit 1 -- echo ips: 1
    rm llama2_history.csv llama2_history.csv.stagecut
    cat >llama2.7b_history.csv <<'CSV'
job_id,mp_degree,sharding_degree,pp_degree,dp_degree,sharding_stage,micro_batch_size,vpp_degree,use_recompute,recompute_granularity,acc_steps,global_batch_size,exec_time,ips,max_mem_usage,error_info
1,1,1,1,1,1,2,1,False,full,4,8,0.01,5,,
CSV
    tune llama2.7b.json --gpus 1 -- echo ips: 1 | holds '[.trials[].metric] == [5, 1]'
    [ "$(echo ./*.csv*)" = "./llama2.7b_history.csv ./llama2.7b_history.csv.stagecut" ]
}

@test "what the user added to a history is kept, also during the search, and a read-only one is spared" {
    paddle
    tune job.json --gpus 1 --task-limit 1 -- echo ips: 1
    trainer 'echo "# my note" >>job_history.csv; echo ips: 1'
    tune job.json --gpus 1 --task-limit 2 -- ./train
    grep "my note" job_history.csv.1
    chmod 444 job_history.csv
    refused 2 "is read-only" tune job.json --gpus 1 -- ./train
    [ "$(wc -l <calls)" -eq 1 ]
}
