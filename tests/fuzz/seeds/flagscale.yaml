action: auto_tune
sizes: &s [1, 2]
experiment:
  name: "${train.model.num_layers}x"
  runner: {nnodes: 1, nproc_per_node: 2}
  auto_tuner:
    space: {micro_batch_size: *s, use_recompute: auto}
train:
  model: {num_layers: 4, hidden_size: 64, num_attention_heads: 4, seq_length: 32, global_batch_size: 8}
