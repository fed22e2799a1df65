# Shared by the tests of `stagecut tune`.
load ../helpers

for variable in ${!SLURM_@} ${!AIRS_@}; do
    unset "$variable"
done

# trainer LINES: ./train notes its arguments in `calls`, then runs those lines.
trainer() {
    printf '#!/usr/bin/env bash\necho "$*" >>calls\n%s\n' "$1" >train
    chmod +x train
}

# paddle [JQ-FILTER]: writes job.json, a small model on which everything fits.
paddle() {
    jq -n '{model_cfg: {global_batch_size: 8, num_layers: 8, hidden_size: 512, seq_length: 512,
                        num_attention_heads: 8, vocab_size: 1024},
            metric_cfg: {name: "ips", OptimizationDirection: "Maximize"},
            dp_degree: "auto", micro_batch_size: "auto", run_best: false,
            run_cmd: {micro_batch_size: ["--mbs", ""]}} | '"${1:-.}" >job.json
}

# flagscale [LINES]: writes job.yaml, with those lines under auto_tuner, and its train/small.yaml.
flagscale() {
    mkdir -p train_conf
    cat >train_conf/small.yaml <<'YAML'
train:
  system: {recompute_granularity: selective, checkpoint: {load: /weights}}
  model:
    num_layers: 8
    hidden_size: ${experiment.width}
    num_attention_heads: 8
    seq_length: 512
    global_batch_size: 8
    train_samples: 1000
    lr: 1e-5
  data: {data_path: "${data_path:??}", tokenizer: {vocab_size: 1024}}
YAML
    cat >job.yaml <<YAML
defaults: [train_conf/small, _self_]
experiment:
  width: 512
  exp_dir: out
  cmds: {before_start: touch executed}
  runner: {nnodes: 1, nproc_per_node: 2}
  auto_tuner:
    space: {tensor_model_parallel_size: [1], pipeline_model_parallel_size: [1],
            context_parallel_size: [1], use_recompute: [false], use_distributed_optimizer: [true]}
    ${1:-}
YAML
}

tune() { stagecut tune --json "$@"; }

# eventually COMMAND...: until it succeeds.
eventually() {
    for _ in $(seq 600); do
        "$@" && return
        sleep 0.05
    done
    return 1
}

# wait_for FILE: until it has something in it.
wait_for() { eventually test -s "$1"; }
